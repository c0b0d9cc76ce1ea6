"""The monitoring ports."""

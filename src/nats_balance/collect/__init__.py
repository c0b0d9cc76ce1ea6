"""Decides what to ask each server and when, and decodes its replies into that server's view."""

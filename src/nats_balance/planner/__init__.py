"""Chooses moves. Pure: it carries nothing out."""

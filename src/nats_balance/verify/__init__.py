"""Reads the messages of each copy of a stream, and compares them. The only code that sees a message."""

"""Moves bytes between the servers and us, and names the fields in them."""

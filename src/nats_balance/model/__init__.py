"""The records that every layer shares, and the file that stores them."""

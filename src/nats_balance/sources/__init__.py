"""Reads servers and merges their replies into a snapshot. Differences between NATS versions end here."""

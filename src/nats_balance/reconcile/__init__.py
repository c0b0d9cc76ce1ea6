"""Merges the servers' views into one snapshot. Pure: no I/O and no clock."""

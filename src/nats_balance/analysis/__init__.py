"""Facts about one snapshot, and what a loss would stop. Pure: no I/O and no clock."""

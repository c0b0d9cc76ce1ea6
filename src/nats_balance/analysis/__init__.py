"""Facts about one snapshot, without verdicts. Pure: no I/O and no clock."""

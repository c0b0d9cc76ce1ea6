"""One file a check, named for its id. A check returns findings as data. Pure: no I/O and no clock."""

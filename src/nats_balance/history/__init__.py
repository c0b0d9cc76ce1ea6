"""What only a series of polls can show. It is given the time, and does no I/O."""

"""What only a series of polls can show. It is told the time, and does no I/O."""

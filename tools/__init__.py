"""Gets the outside programs that the demo and the tests run. Standard library only."""


class UnavailableError(Exception):
    """A program cannot be had from this source; the message says why."""

"""Keeps a bug in one part from costing the others, without hiding it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Failed(NamedTuple):
    part: str
    """From a small, fixed set of names, because it becomes a label."""
    error: Exception


class Failures:
    """Collects them for whoever can log and count."""

    def __init__(self) -> None:
        self._found: list[Failed] = []

    def note(self, part: str, error: Exception) -> None:
        self._found.append(Failed(part, error))

    @contextlib.contextmanager
    def contained(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note(part, error)

    def take(self) -> list[Failed]:
        found, self._found = self._found, []
        return found


class UserError(Exception):
    """No bug of ours. The message is for the user, and names the cause."""

    details: Sequence[str] = ()
    """Further lines."""

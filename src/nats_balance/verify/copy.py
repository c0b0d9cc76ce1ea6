"""One copy's messages, as they are read."""

from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple


class UnverifiableError(Exception):
    """The stream cannot be read in full just now; the message says why."""


class Message(NamedTuple):
    sequence: int
    time: int
    """In nanoseconds since 1970."""
    subject: bytes
    headers: bytes | None
    payload: bytes

    def __repr__(self) -> str:
        # Its contents must not reach a log.
        return f"Message({self.sequence})"


class CopyReader(ABC):
    """Gives the messages from one sequence to another, a batch at a time."""

    def __init__(self, server: str, first: int, last: int) -> None:
        self.server, self.last = server, last
        self.next = first
        """Everything before this sequence has been handed over."""
        self.messages: deque[Message] = deque()

    @property
    def is_done(self) -> bool:
        return self.next > self.last

    @abstractmethod
    async def fill(self) -> None:
        """Add at least one message, or become done. Raises UnverifiableError and ReadError."""

"""What the poller needs from a transport."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol, TypeVar

from nats_balance.config.targets import Target
from nats_balance.transport.errors import ReadError
from nats_balance.transport.pages import Page

T = TypeVar("T")


@dataclass
class Traffic:
    requests: int = 0
    bytes: int = 0


class Endpoint(Protocol):
    """One way to reach one server."""

    @property
    def address(self) -> str:
        """Unique within its source, and fit to show."""

    @property
    def guessed(self) -> bool:
        """Nobody configured it, so its failure means nothing until it has answered once."""

    def get(self, page: Page[T]) -> AsyncGenerator[T]:
        """The reply, in parts if it has split points. Other large replies may wait until it is closed."""

    async def neighbours(self) -> Sequence["Endpoint"]:
        """Other servers that this one knows of."""


class Source(Protocol):
    """One configured target."""

    target: Target

    async def endpoints(self) -> Sequence[Endpoint]: ...

    def known_addresses(self) -> list[str]:
        """The other servers that it has learned of, and that it would turn to."""

    def recall(self, addresses: Sequence[str]) -> None:
        """Before the first poll: take those of an earlier source, for use if the target does not answer."""

    def recalled_endpoints(self) -> Sequence[Endpoint]:
        """Those to read when none of `endpoints` has answered."""

    def hears_advisories(self) -> bool: ...

    def take_side_errors(self) -> list[ReadError]:
        """Faults since the last poll that cost no server's data."""

    async def close(self) -> None: ...


async def read_page(endpoint: Endpoint, page: Page[T]) -> T:
    async with aclosing(endpoint.get(page)) as parts:
        (reply,) = [part async for part in parts]
    return reply

"""What the poller needs from a transport."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Raw

from nats_balance.config.targets import Target

Page = Literal["varz", "jsz", "raftz"]
Query = Mapping[str, str | int | bool]
"""Options, under their HTTP names."""
Document = bytes | bytearray | Raw

SMALL_PAGE_BYTES = 16 * 2**20
"""The limit for pages whose size does not grow with the number of streams."""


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

    def get(self, page: Page, query: Query) -> AsyncGenerator[Document]:
        """The reply, as JSON. A large /jsz may come as several documents that each hold some accounts."""

    async def neighbours(self) -> Sequence["Endpoint"]:
        """Other servers that this one knows of."""


class Source(Protocol):
    """One configured target."""

    target: Target

    async def endpoints(self) -> Sequence[Endpoint]: ...

    async def close(self) -> None: ...

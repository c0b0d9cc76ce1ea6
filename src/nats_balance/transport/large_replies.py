"""Decodes a reply as it arrives, so that a large one is never held whole.

Paging would be simpler, but it skips and repeats accounts on older servers, and cannot split one account.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple, TypeVar, cast

from nats_balance.common.clock import Clock
from nats_balance.common.expiring_semaphore import ExpiringSemaphore
from nats_balance.transport import wire
from nats_balance.transport.cutting import Cutter
from nats_balance.transport.errors import too_large_to_hold
from nats_balance.transport.pages import Page

T = TypeVar("T")
_LARGE_BYTES, _HUGE_BYTES, _MOST_BYTES = 2**20, 16 * 2**20, 256 * 2**20
_PART_OF_THE_TIMEOUT = 0.3


def _decode_bare(document: wire.Document, page: Page[T]) -> T:
    return wire.decode(document, page.layout, f"/{page.name}")


class Wrapping(NamedTuple):
    """What a transport puts around a page's JSON."""

    before: bytes = b""
    after: bytes = b""
    decode: Callable[[wire.Document, Page[Any]], Any] = _decode_bare


class LargeReplies:
    """Shared by all sources, so that the replies which cannot be cut take turns in memory."""

    def __init__(self, timeout: float, clock: Clock) -> None:
        self._timeout, self._clock = timeout, clock
        self._huge = asyncio.Lock()
        self.next_poll()

    def next_poll(self) -> None:
        self._large = ExpiringSemaphore(1, self._timeout * _PART_OF_THE_TIMEOUT, self._clock)

    async def decode(
        self, pieces: AsyncIterator[bytes], page: Page[T], wrapping: Wrapping, limit: int
    ) -> AsyncGenerator[T]:
        """The page, in several parts if it is large and has a split point."""
        # By default, an endless reply must not fill a pod of the size that the chart gives.
        most = max(min(limit, _MOST_BYTES), limit // 2)
        held = bytearray()

        def decode(document: wire.Document) -> T:
            return cast(T, wrapping.decode(document, page))

        cutter = (
            Cutter(page.split_point, decode, wrapping.before, wrapping.after) if page.split_point else None
        )
        is_large = is_huge = False
        async with AsyncExitStack() as turns:
            async for piece in pieces:
                if len(held) + len(piece) > _LARGE_BYTES and not is_large:
                    is_large = True
                    await turns.enter_async_context(self._large.take())
                if len(held) + len(piece) > _HUGE_BYTES and not is_huge:
                    is_huge = True
                    await turns.enter_async_context(self._huge)
                held += piece
                while cutter and (part := cutter.cut(held)) is not None:
                    yield part
                    await asyncio.sleep(0)  # Scrapes are answered in between.
                if len(held) > most:
                    raise too_large_to_hold(most)
            yield decode(held)

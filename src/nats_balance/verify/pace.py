"""Caps the rate of reading."""

from collections.abc import Awaitable, Callable

from nats_balance.common.clock import Clock

_SMALLEST_BATCH, _LARGEST_BATCH = 2**14, 2**20
_BATCHES_PER_SECOND = 16
_BYTES_PER_MESSAGE = 256
"""Added for each message, or a stream of tiny ones would keep a core busy at a modest rate."""


class Pace:
    def __init__(self, rate: int, clock: Clock, gate: Callable[[], Awaitable[None]] | None = None) -> None:
        """`rate` is in bytes a second, over all copies, and 0 is no cap. Each batch also waits for `gate`."""
        self.rate, self._clock, self._gate = rate, clock, gate
        self.read_bytes = 0
        self._next_at = clock.now()

    @property
    def batch_bytes(self) -> int:
        if not self.rate:
            return _LARGEST_BATCH
        return min(max(self.rate // _BATCHES_PER_SECOND, _SMALLEST_BATCH), _LARGEST_BATCH)

    async def before_batch(self) -> None:
        if (wait := self._next_at - self._clock.now()) > 0:
            await self._clock.sleep(wait)
        if self._gate:
            await self._gate()
        # Time in which nothing was read earns no burst.
        self._next_at = max(self._next_at, self._clock.now())

    def note(self, messages: int, size: int) -> None:
        self.read_bytes += size
        if self.rate:
            self._next_at += (size + messages * _BYTES_PER_MESSAGE) / self.rate

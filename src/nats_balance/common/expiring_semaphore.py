"""A limit on how much happens at once, which servers that hang cannot use up."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from nats_balance.common.clock import Clock


class ExpiringSemaphore:
    """For one poll. A holder that keeps us waiting for too long carries on, and no longer counts."""

    def __init__(self, at_once: int, longest_wait: float, clock: Clock) -> None:
        """However many there are, nobody waits for the others for much longer than `longest_wait`."""
        self._at_once, self._longest_wait, self._clock = at_once, longest_wait, clock
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()
        self._holders: dict[object, float] = {}
        """The oldest first, each with when it began."""
        self._takers = 0

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self._takers += 1
        self._changed.set()  # Whoever is next now has less time to wait.
        holder = object()
        async with self._queue:
            await self._until_free()
            self._holders[holder] = self._clock.idle()
        try:
            yield
        finally:
            self._holders.pop(holder, None)
            self._changed.set()

    async def _until_free(self) -> None:
        while len(self._holders) >= self._at_once:
            oldest, began = next(iter(self._holders.items()))
            # Time spent on our own work is no sign of a server that hangs.
            left = began + self._longest_wait * self._at_once / self._takers - self._clock.idle()
            if left <= 0:
                del self._holders[oldest]
                return
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._changed.wait()

"""The only place that reads the time. It is passed to whatever needs it, so that a test can replace it."""

import asyncio
import time


class Clock:
    def now(self) -> float:
        """Seconds from an arbitrary start. It never jumps, so every age and deadline uses it."""
        return time.monotonic()

    def wall(self) -> float:
        """Seconds since 1970, for timestamps that people read."""
        return time.time()

    def idle(self) -> float:
        """Like `now`, but it stands still while this process computes."""
        return time.monotonic() - time.process_time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class ResumedClock(Clock):
    """Goes on from the clock of an earlier process, so that the times that it stored keep their age."""

    def __init__(self, clock: Clock, earlier_now: float, earlier_wall: float) -> None:
        self._clock = clock
        self._offset = earlier_now + max(0, clock.wall() - earlier_wall) - clock.now()

    def now(self) -> float:
        return self._clock.now() + self._offset

    def wall(self) -> float:
        return self._clock.wall()

    def idle(self) -> float:
        return self._clock.idle()

    async def sleep(self, seconds: float) -> None:
        await self._clock.sleep(seconds)

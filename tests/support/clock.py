"""A clock that moves only when the test, or the code under test, waits on it."""

import asyncio

from nats_balance.common.clock import Clock


class SimulatedClock(Clock):
    def __init__(self):
        self.seconds = 1000.0

    def now(self):
        return self.seconds

    async def sleep(self, seconds):
        self.seconds += seconds
        await asyncio.sleep(0)

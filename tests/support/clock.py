"""Clocks that move only when the test, or the code under test, waits on them."""

import asyncio
import contextlib
from unittest import mock

from nats_balance.common.clock import Clock


class SimulatedClock(Clock):
    def __init__(self):
        self.seconds = 1000.0

    def now(self):
        return self.seconds

    async def sleep(self, seconds):
        self.seconds += seconds
        await asyncio.sleep(0)


@contextlib.contextmanager
def counting_only_idle_time(loop):
    """The loop's time moves on only by waits in which nothing happened.

    A server on the same loop then always answers in time, however slow the machine, and one that hangs
    still runs into its timeout.
    """
    now, select = loop.time(), loop._selector.select

    def wait(timeout):
        nonlocal now
        ready = select(timeout)
        if timeout and not ready:
            now += timeout
        return ready

    with mock.patch.multiple(loop, time=lambda: now), mock.patch.multiple(loop._selector, select=wait):
        yield

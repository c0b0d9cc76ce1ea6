"""Keeping a cancellation, such as Ctrl-C, that the NATS client would lose."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator


@contextlib.contextmanager
def keeping_cancellation() -> Iterator[None]:
    """On Python 3.11, the client's use of wait_for swallows one that comes together with a reply."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


async def cancel_until_ended(tasks: Collection[asyncio.Task[None]]) -> None:
    """For tasks that use the client all the time, and so may have to be cancelled again."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.1)

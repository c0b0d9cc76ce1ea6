"""Stopping cleanly on a signal."""

import asyncio
import signal
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


async def until_signal(
    work: Coroutine[Any, Any, T], signals: Sequence[signal.Signals] = (signal.SIGTERM, signal.SIGINT)
) -> T | None:
    """The result of `work`; or None, after it has cleaned up, if a signal came first."""
    task = asyncio.create_task(work)
    for number in signals:
        # Only once: a second Ctrl-C must not interrupt the cleaning up.
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    try:
        return await task
    except asyncio.CancelledError:
        return None

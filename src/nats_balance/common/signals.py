"""Stopping cleanly on a signal."""

import asyncio
import signal
import threading
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


async def until_signal(
    work: Coroutine[Any, Any, T], signals: Sequence[signal.Signals] = (signal.SIGTERM, signal.SIGINT)
) -> T | None:
    """Return the result of `work`; or None, after it has cleaned up, if a signal came first."""
    task = asyncio.create_task(work)
    unheard = True

    def stop() -> None:
        # Only once: a second Ctrl-C must not interrupt the cleaning up.
        nonlocal unheard
        if unheard:
            unheard = False
            task.cancel()

    # Python delivers signals to the main thread alone.
    if threading.current_thread() is threading.main_thread():
        for number in signals:
            asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        return await task
    except asyncio.CancelledError:
        return None

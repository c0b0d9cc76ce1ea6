"""Keeping a cancellation, such as Ctrl-C, that the NATS client would lose."""

import asyncio
import contextlib
from collections.abc import Iterator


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

"""Publishing at a known rate."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence

from nats.aio.client import Client


@contextlib.asynccontextmanager
async def steady_traffic(client: Client, subjects: Sequence[str], rate: float) -> AsyncIterator[None]:
    """That many messages a second to each. It catches up after a pause, so the mean is exact."""

    async def publish() -> None:
        began, sent = time.monotonic(), 0
        while True:
            while sent < (time.monotonic() - began) * rate:
                for subject in subjects:
                    await client.publish(subject, bytes(200))
                sent += 1
            await asyncio.sleep(min(0.02, 1 / rate))

    task = asyncio.create_task(publish())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

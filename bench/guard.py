"""How long the guard takes to answer, on a simulated fleet."""

import asyncio
import contextlib
import subprocess
import sys
import time
from collections.abc import AsyncIterator

import aiohttp

from nats_balance.demo.servers import Ports, eventually

_TRIES = 10
_DRAIN_RETRIES_AFTER = 5
_REVIEW = {
    "apiVersion": "admission.k8s.io/v1",
    "kind": "AdmissionReview",
    "request": {
        "uid": "1",
        "operation": "CREATE",
        "resource": {"group": "", "resource": "pods"},
        "subResource": "eviction",
        "namespace": "nats",
        "name": "nats-1",
        "dryRun": True,
    },
}


async def answers(urls: list[str]) -> AsyncIterator[tuple[float, bool]]:
    """Asks as a drain would. Yields each answer's seconds, and whether it was yes."""
    with contextlib.closing(Ports()) as ports:
        address = f"127.0.0.1:{ports.take()}"
        command = (sys.executable, "-m", "nats_balance", "guard", f"--listen={address}", *urls)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                async with aiohttp.ClientSession(f"http://{address}") as session:
                    await eventually(lambda: _is_ready(session), "the guard's first reading", 300)
                    for _ in range(_TRIES):
                        await asyncio.sleep(_DRAIN_RETRIES_AFTER)
                        began = time.perf_counter()
                        async with session.post("/admit?timeout=10s", json=_REVIEW) as reply:
                            is_allowed = (await reply.json())["response"]["allowed"]
                        yield time.perf_counter() - began, is_allowed
            finally:
                process.terminate()


async def _is_ready(session: aiohttp.ClientSession) -> bool:
    with contextlib.suppress(aiohttp.ClientConnectionError):
        async with session.get("/readyz") as reply:
            return reply.ok
    return False

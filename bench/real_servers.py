"""What being watched costs real servers."""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from bench import processes
from bench.traffic import steady_traffic
from nats_balance.demo.jetstream import JetStream, connected
from nats_balance.demo.servers import LocalServer, Ports, join, start_all

STREAMS, CONSUMERS_EACH = 100, 3
SUBSCRIPTIONS_EACH = 10_000
_START_SECONDS = 4
SECONDS, _PAGE_SECONDS, _RATE_EACH = 30, 15, 2


async def server_cpu(program: Path, folder: Path, ports: Ports) -> AsyncIterator[tuple[str, float]]:
    """The part of a core that one server uses, on average, in each case."""
    servers = [LocalServer(f"n{number}", program, folder, ports) for number in range(5)]
    join("bench", servers)
    async with contextlib.AsyncExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
        await start_all(servers)
        shop = await stack.enter_async_context(connected(servers, "shop"))
        streams = [f"S{number}" for number in range(STREAMS)]
        for stream in streams:
            await shop.add_stream(stream, max_msgs=1000)
            for consumer in range(CONSUMERS_EACH):
                await shop.add_consumer(stream, f"c{consumer}")
        await stack.enter_async_context(steady_traffic(shop.client, streams, _RATE_EACH))
        http, system = [server.monitor_url for server in servers], [servers[0].client_url("sys")]
        for page in ("healthz?details=true", "routez"):
            yield f"/{page}, 10 times a second", await _cpu_while_reading(servers, page)
        yield "/accountz, 10 times a second", await _cpu_while_reading(servers, "accountz?acc=SHOP")
        async with _subscribers(servers):
            page = "subsz?subs=true&acc=SHOP&test=S0"
            yield "/subsz, 10 times a second", await _cpu_while_reading(servers, page)
        yield "the owner's lists, once a second", await _cpu_while_listing(servers, shop, streams)
        # At the default interval the cost is lost in the noise, so a short one is measured too.
        for case, arguments in {
            "alone": None,
            "HTTP, every 15 s": http,
            "system account, every 15 s": system,
            "HTTP, every second": [*http, "--interval=1s"],
            "system account, every second": [*system, "--interval=1s"],
            "alone again": None,
        }.items():
            async with _exporter(arguments):
                await asyncio.sleep(_START_SECONDS)
                before = cpu_seconds(servers)
                await asyncio.sleep(SECONDS)
                yield case, (cpu_seconds(servers) - before) / SECONDS / len(servers)


async def _cpu_while_reading(servers: list[LocalServer], page: str) -> float:
    before, began = cpu_seconds(servers), time.monotonic()
    for number in range(1, 10 * _PAGE_SECONDS + 1):
        await asyncio.gather(*(server.get(page) for server in servers))
        await asyncio.sleep(began + number / 10 - time.monotonic())
    return (cpu_seconds(servers) - before) / (time.monotonic() - began) / len(servers)


async def _cpu_while_listing(servers: list[LocalServer], shop: JetStream, streams: list[str]) -> float:
    before, began = cpu_seconds(servers), time.monotonic()
    for number in range(1, _PAGE_SECONDS + 1):
        for subject in ("STREAM.NAMES", *(f"CONSUMER.NAMES.{stream}" for stream in streams)):
            await shop.insist(subject)
        await asyncio.sleep(began + number - time.monotonic())
    return (cpu_seconds(servers) - before) / (time.monotonic() - began) / len(servers)


@contextlib.asynccontextmanager
async def _subscribers(servers: list[LocalServer]) -> AsyncIterator[None]:
    """A server goes through all of an account's subscriptions to answer /subsz."""
    async with contextlib.AsyncExitStack() as stack:
        for server in servers:
            shop = await stack.enter_async_context(connected([server], "shop"))
            for number in range(SUBSCRIPTIONS_EACH):
                await shop.client.subscribe(f"idle.{server.name}.{number}")
            await shop.client.flush()
        await asyncio.sleep(_START_SECONDS)
        yield


@contextlib.asynccontextmanager
async def _exporter(arguments: list[str] | None) -> AsyncIterator[None]:
    command = (sys.executable, "-m", "nats_balance", "serve", "--listen=127.0.0.1:0", "--log-level=error")
    process = await asyncio.create_subprocess_exec(*command, *arguments) if arguments else None
    try:
        yield
    finally:
        if process:
            process.terminate()
            await process.wait()


def cpu_seconds(servers: list[LocalServer]) -> float:
    return sum(processes.cpu_seconds(server.process.pid) for server in servers if server.process)

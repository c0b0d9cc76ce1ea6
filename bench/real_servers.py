"""What being watched costs real servers."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from nats_balance.demo.jetstream import connected
from nats_balance.demo.servers import LocalServer, Ports, join, start_all

STREAMS, CONSUMERS_EACH = 100, 3
SECONDS = 60


async def server_cpu(program: Path, folder: Path, ports: Ports) -> AsyncIterator[tuple[str, float]]:
    """The part of a core that one server uses, on average, in each case."""
    servers = [LocalServer(f"n{number}", program, folder, ports) for number in range(5)]
    join("bench", servers)
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
        await start_all(servers)
        async with connected(servers, "shop") as shop:
            for number in range(STREAMS):
                await shop.add_stream(f"S{number}")
                for consumer in range(CONSUMERS_EACH):
                    await shop.add_consumer(f"S{number}", f"c{consumer}")
        http, system = [server.monitor_url for server in servers], [servers[0].client_url("sys")]
        # At the default interval the cost is lost in the noise, so a short one is measured too.
        for case, arguments in {
            "alone": None,
            "HTTP, every 15 s": http,
            "HTTP, every second": [*http, "--interval=1s"],
            "system account, every second": [*system, "--interval=1s"],
            "alone again": None,
        }.items():
            async with _exporter(arguments):
                before = _cpu_seconds(servers)
                await asyncio.sleep(SECONDS)
                yield case, (_cpu_seconds(servers) - before) / SECONDS / len(servers)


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


def _cpu_seconds(servers: list[LocalServer]) -> float:
    stats = [
        Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        for server in servers
        if server.process
    ]
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

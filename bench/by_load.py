"""What balancing by load does to the CPU of real servers."""

import asyncio
import contextlib
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from nats.aio.msg import Msg

from bench.real_servers import cpu_seconds
from bench.traffic import steady_traffic
from nats_balance.demo.jetstream import connected
from nats_balance.demo.servers import LocalServer, Ports, join, start_all

HOT, IDLE, RATE, SECONDS = 3, 6, 300, 20


async def cpu_by_load(program: Path, folder: Path, ports: Ports) -> AsyncIterator[tuple[str, list[float]]]:
    """The part of a core that each server uses, before and after `apply --by load`."""
    servers = [LocalServer(f"n{number}", program, folder / "load", ports) for number in range(3)]
    join("load", servers)
    async with contextlib.AsyncExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
        await start_all(servers)
        # A client on each server, so that serving the clients is even too.
        clients = [await stack.enter_async_context(connected([server], "shop")) for server in servers]
        for number in range(HOT + IDLE):
            shop, stream, leader = clients[number % 3], f"S{number}", f"n{number // HOT}"
            await shop.add_stream(stream, max_msgs=10_000)
            await shop.lead_from(leader, stream)
            for consumer in ("a", "b"):
                await shop.client.subscribe(f"to.{stream}.{consumer}", cb=Msg.ack)
                await shop.add_consumer(stream, consumer, deliver_subject=f"to.{stream}.{consumer}")
                await shop.lead_from(leader, stream, consumer)
        for number in range(HOT):
            await stack.enter_async_context(steady_traffic(clients[number].client, [f"S{number}"], RATE))
        yield "before", await _cores(servers)
        command = (sys.executable, "-m", "nats_balance", "apply", "--yes", "--by=load", "--sample=6s")
        arguments = (f"--account=SHOP={servers[0].client_url('shop')}", *(s.monitor_url for s in servers))
        process = await asyncio.create_subprocess_exec(*command, *arguments, stdout=subprocess.PIPE)
        said, _ = await process.communicate()
        assert process.returncode == 0, said
        yield "after", await _cores(servers)


async def _cores(servers: list[LocalServer]) -> list[float]:
    before = [cpu_seconds([server]) for server in servers]
    await asyncio.sleep(SECONDS)
    return [(cpu_seconds([server]) - then) / SECONDS for server, then in zip(servers, before, strict=True)]

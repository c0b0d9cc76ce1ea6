"""How fast `verify` reads, how much memory it needs, and what publishers feel of it."""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from nats.aio.msg import Msg

from bench.commands import cost_of
from nats_balance.demo.jetstream import JetStream, connected
from nats_balance.demo.servers import LocalServer, Ports, eventually, join, start_all

MIB = 2**20
_SMALL, _LARGE = 300_000, 5_000_000
_LATENCY_SECONDS, _PUBLISH_PAUSE = 20, 0.005
_BATCH = 1000


async def verify_figures(program: Path, folder: Path, ports: Ports) -> AsyncIterator[str]:
    servers = [LocalServer(f"v{number}", program, folder, ports) for number in range(3)]
    join("verify", servers)
    async with contextlib.AsyncExitStack() as stack:
        for server in servers:
            server.settings["jetstream"]["max_file_store"] = 2**34
            stack.callback(server.kill)
        await start_all(servers)
        shop = await stack.enter_async_context(connected(servers[:1], "shop"))
        command = [
            "verify",
            *(own.monitor_url for own in servers),
            f"--account=SHOP={servers[0].client_url('shop')}",
        ]
        await _fill(shop, "KIB", _SMALL, 1024)
        yield f"a bare nats-py consumer reads {await _bare_rate(shop, 'KIB'):,.0f} messages of 1 KiB a second"
        cost = await cost_of(*command, "--stream=SHOP/KIB", "--rate=0")
        rate = _SMALL / cost.seconds
        yield (
            f"verify, with its start: {rate:,.0f} a second in each of 3 copies, so it reads {3 * rate:,.0f}; "
            f"peak {cost.peak / MIB:.0f} MiB"
        )
        for case in ("alone", "while that stream is verified", "alone again", "while it is verified again"):
            arguments = [*command, "--stream=SHOP/KIB"] if "verified" in case else None
            times = await _publish_times(shop, arguments)
            median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
            yield f"a publish {case}: median {median * 1000:.2f} ms, 99th percentile {p99 * 1000:.2f} ms"
        await shop.insist("STREAM.DELETE.KIB")
        await _fill(shop, "MANY", _LARGE, 100)
        cost = await cost_of(*command, "--stream=SHOP/MANY", "--rate=0")
        yield f"{_LARGE:,} messages of 100 B, 3 copies: {cost.seconds:.0f} s, peak {cost.peak / MIB:.0f} MiB"


async def _fill(shop: JetStream, stream: str, messages: int, size: int) -> None:
    await shop.add_stream(stream)
    for _ in range(messages // _BATCH):
        for _ in range(_BATCH - 1):
            await shop.client.publish(stream, bytes(size))
        # Its acknowledgement holds back the next batch.
        await shop.publish(stream, bytes(size))

    async def is_copied() -> bool:
        info = await shop.insist(f"STREAM.INFO.{stream}")
        return info["state"]["messages"] == messages and all(
            own["current"] for own in info["cluster"]["replicas"]
        )

    await eventually(is_copied, f"{stream} to be filled")


async def _bare_rate(shop: JetStream, stream: str) -> float:
    await shop.add_consumer(stream, "bare", ack_policy="none", num_replicas=1, mem_storage=True)
    received, has_batch = 0, asyncio.Event()

    async def count(_: Msg) -> None:
        nonlocal received
        received += 1
        if received % _BATCH == 0:
            has_batch.set()

    inbox = await shop.client.subscribe(shop.client.new_inbox(), cb=count)
    await shop.group(stream, "bare")
    began, pull = time.perf_counter(), json.dumps({"batch": _BATCH}).encode()
    while received < _SMALL:
        has_batch.clear()
        await shop.client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.bare", pull, inbox.subject)
        await has_batch.wait()
    return received / (time.perf_counter() - began)


async def _publish_times(shop: JetStream, arguments: list[str] | None) -> list[float]:
    """At the default rate, a verification of that stream outlasts the measurement."""
    command = [sys.executable, "-m", "nats_balance", *(arguments or ["--version"])]
    process = await asyncio.create_subprocess_exec(
        *command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    await asyncio.sleep(3)
    times, end = [], time.perf_counter() + _LATENCY_SECONDS
    while (began := time.perf_counter()) < end:
        await shop.publish("KIB", bytes(1024))
        times.append(time.perf_counter() - began)
        await asyncio.sleep(_PUBLISH_PAUSE)
    if arguments:
        process.terminate()
    await process.wait()
    return times

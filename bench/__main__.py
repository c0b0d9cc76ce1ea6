"""`make bench`: prints the figures of docs/performance.md. Linux only."""

import argparse
import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from bench.real_servers import CONSUMERS_EACH, STREAMS, server_cpu
from nats_balance.demo.servers import LocalServer, Ports, start_all

Figures = dict[str, float]
FLEETS = {"1x": (1, False), "10x": (10, False), "1x-one-account": (1, True), "10x-one-account": (10, True)}
PROGRAM = Path(".tools/bin/nats-server").absolute()
MIB = 2**20


async def measure(subject: str, targets: list[str], accounts: list[str]) -> Figures:
    command = (sys.executable, "-m", "bench.subjects", subject, ",".join(targets), ",".join(accounts))
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    assert process.stdout
    figures = json.loads(await process.stdout.readline())
    if "scrape" in figures:
        figures = {"slowest": await slowest_scrape(figures["scrape"])} | json.loads(
            await process.stdout.readline()
        )
    await process.wait()
    return dict(figures)


async def slowest_scrape(url: str) -> float:
    """Scrapes every 10 ms until the exporter has gone."""
    times = []
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.ClientSession() as session:
            while True:
                began = time.perf_counter()
                async with session.get(url) as response:
                    await response.read()
                times.append(time.perf_counter() - began)
                await asyncio.sleep(0.01)
    return max(times)


async def simulated(name: str, broker: str) -> None:
    command = (sys.executable, "-m", "bench.fleet_process", *map(str, FLEETS[name]), broker)
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, limit=MIB
    )
    assert process.stdin
    assert process.stdout
    try:
        fleet = json.loads(await process.stdout.readline())
        baseline = await measure("baseline", fleet["urls"], fleet["accounts"])
        plan = await measure("planner", fleet["urls"], [])
        print(
            f"\n{name}: baseline {baseline['cpu']:.2f} CPU-s; plan "
            f"{plan['cpu']:.2f} CPU-s for {plan['moves']:,} moves"
        )
        for source, targets in (("HTTP", fleet["urls"]), ("system account", [broker])):
            ours = await measure("exporter", targets, [])
            print(
                f"  {source}: {ours['cpu']:.2f} CPU-s a poll ({ours['cpu'] / baseline['cpu']:.2f}x; "
                f"first poll {ours['first_cpu']:.2f}), {ours['seconds']:.1f} s long, "
                f"peak {ours['peak'] / MIB:.0f} MiB, {ours['series']} series, "
                f"slowest scrape {ours['slowest'] * 1000:.0f} ms, "
                f"{ours['requests']:.0f} requests, {ours['bytes'] / 1e6:.1f} MB",
                flush=True,
            )
    finally:
        process.stdin.close()
        await process.wait()


async def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Ports()) as ports:
        # A real server carries the simulated system account's requests, in an ordinary account.
        broker = LocalServer("broker", PROGRAM, Path(folder), ports)
        broker.settings["max_payload"] = 32 * MIB
        try:
            await start_all([broker])
            for name in filter(FLEETS.__contains__, parts):
                await simulated(name, broker.client_url("shop"))
        finally:
            broker.kill()
        if "real" in parts:
            print(
                f"\nFive real servers with {STREAMS} R3 streams and "
                f"{STREAMS * CONSUMERS_EACH} R3 consumers; CPU of one:"
            )
            async for case, cores in server_cpu(PROGRAM, Path(folder), ports):
                print(f"  {case}: {cores:.1%} of a core", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*FLEETS, "real"], default=[*FLEETS, "real"])
    asyncio.run(main(parser.parse_args().only))

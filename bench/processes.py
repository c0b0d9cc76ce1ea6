"""Starts the simulated fleet and the programs that are measured, each in a process of its own."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp

Figures = dict[str, float]


@contextlib.asynccontextmanager
async def serving(shape: str, size: int, broker: str) -> AsyncIterator[list[str]]:
    """Gives the URLs of its monitoring ports."""
    command = (sys.executable, "-m", "bench.fleet_process", shape, str(size), broker)
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, limit=2**20
    )
    assert process.stdin
    assert process.stdout
    try:
        yield json.loads(await process.stdout.readline())["urls"]
    finally:
        process.stdin.close()
        await process.wait()


async def measure(subject: str, targets: list[str], polls: int = 2) -> Figures:
    env = os.environ | {"BENCH_POLLS": str(polls)}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench.subjects", subject, ",".join(targets), stdout=subprocess.PIPE, env=env
    )
    assert process.stdout
    figures = json.loads(await process.stdout.readline())
    if "scrape" in figures:
        slowest = await slowest_scrape(figures["scrape"])
        figures = {"slowest": slowest} | json.loads(await process.stdout.readline())
        # The first poll also reads every config, and fills every cache.
        figures["cpu"] = (figures["cpu"] * polls - figures["first_cpu"]) / (polls - 1)
    await process.wait()
    return dict(figures)


async def visit_pages(session: aiohttp.ClientSession, url: str) -> None:
    with contextlib.suppress(aiohttp.ClientError):
        for page in itertools.cycle(("/", "/streams?q=stream-1", "/servers/nats-2", "/streams/STREAM-1")):
            async with session.get(url + page, raise_for_status=True) as response:
                await response.read()
            await asyncio.sleep(0.5)


async def slowest_scrape(url: str) -> float:
    """Scrapes every 10 ms until the exporter has gone, while someone reads its pages."""
    times = []
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.ClientSession() as session:
            visits = visit_pages(session, url.removesuffix("/metrics"))
            visiting = asyncio.create_task(visits)
            try:
                while True:
                    began = time.perf_counter()
                    async with session.get(url) as response:
                        await response.read()
                    times.append(time.perf_counter() - began)
                    await asyncio.sleep(0.01)
            finally:
                visiting.cancel()
    return max(times)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_memory(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024

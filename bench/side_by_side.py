"""Runs `serve` with its default settings beside an earlier commit's, so that both meet the same noise."""

import asyncio
import compileall
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from bench.processes import cpu_seconds, peak_memory
from nats_balance.demo.servers import Ports

FIRST_POLLS, _POLLS = 3, 8
"""The first ones read every config and fill every cache. Eight more take two minutes."""
_INTERVAL = 15
_PATIENCE = "--timeout=5m"


class Usage(NamedTuple):
    cores: float
    bytes_a_second: float
    peak: int


class Totals(NamedTuple):
    at: float
    cpu: float
    received: float


class Exporter(NamedTuple):
    pid: int
    address: str
    log: asyncio.StreamReader

    async def after_polls(self, polls: int) -> Totals:
        """Scrape after each of them, as Prometheus would."""
        for _ in range(polls):
            while json.loads(await self.log.readline())["event"] != "polled":
                pass
            totals = Totals(time.monotonic(), cpu_seconds(self.pid), await _received(self.address))
        return totals


def source_of(commit: str, folder: Path) -> Path:
    """Unpack that commit's package, and return the folder to import it from."""
    archive = subprocess.run(["git", "archive", commit, "src"], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder / "src", quiet=1)
    return folder / "src"


@contextlib.asynccontextmanager
async def exporter_from(source: Path, arguments: Sequence[str], ports: Ports) -> AsyncIterator[Exporter]:
    address = f"127.0.0.1:{ports.take()}"
    options = ("--listen", address, "--log-level=debug", "--log-format=json")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "nats_balance", "serve", *arguments, *options),
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(source)},
        limit=2**20,
    )
    assert process.stderr
    try:
        yield Exporter(process.pid, address, process.stderr)
    finally:
        process.terminate()
        await process.communicate()


async def usages_of(sources: tuple[Path, Path], targets: Sequence[str], ports: Ports) -> tuple[Usage, Usage]:
    """They poll in turns. With the fleet, three would share two cores and slow each other unevenly."""
    await _warm_up(sources[0], targets, ports)
    first = asyncio.create_task(_usage_of(sources[0], targets, ports))
    await asyncio.sleep(_INTERVAL / 2)
    return await asyncio.gather(first, _usage_of(sources[1], targets, ports))


async def _warm_up(source: Path, targets: Sequence[str], ports: Ports) -> None:
    """The simulated servers build each reply on its first request.

    Their replies are then far apart, so all busy copies differ, which takes an exporter more memory.
    """
    async with exporter_from(source, [*targets, _PATIENCE, "--interval=1s"], ports) as exporter:
        await exporter.after_polls(FIRST_POLLS + 1)


async def _usage_of(source: Path, targets: Sequence[str], ports: Ports) -> Usage:
    async with exporter_from(source, [*targets, _PATIENCE], ports) as exporter:
        first, last = await exporter.after_polls(FIRST_POLLS), await exporter.after_polls(_POLLS)
        async with aiohttp.request("GET", f"http://{exporter.address}/", raise_for_status=True) as page:
            await page.read()
        seconds, peak = last.at - first.at, peak_memory(exporter.pid)
    return Usage((last.cpu - first.cpu) / seconds, (last.received - first.received) / seconds, peak)


async def _received(address: str) -> float:
    async with aiohttp.request("GET", f"http://{address}/metrics") as response:
        families = {own.name: own.samples for own in text_string_to_metric_families(await response.text())}
    assert not any(sample.value for sample in families["nats_balance_poll_errors"])
    return families["nats_balance_poll_received_bytes"][0].value

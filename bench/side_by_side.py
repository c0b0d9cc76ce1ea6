"""Runs `serve` with its default settings beside an earlier commit's, so that both meet the same noise."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from bench.processes import cpu_seconds, peak_memory
from nats_balance.demo.servers import Ports

_FIRST_POLLS, _POLLS = 3, 8
"""The first ones read every config and fill every cache. Eight more take two minutes."""


class Usage(NamedTuple):
    cores: float
    bytes_a_second: float
    peak: int


class _Totals(NamedTuple):
    at: float
    cpu: float
    received: float


def source_of(commit: str, folder: Path) -> Path:
    """Unpack that commit's package, and return the folder to import it from."""
    archive = subprocess.run(["git", "archive", commit, "src"], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "src"


async def usage_of(source: Path, targets: Sequence[str], ports: Ports) -> Usage:
    address = f"127.0.0.1:{ports.take()}"
    # The long timeout is for the simulated servers, which build each reply on its first request.
    options = ("--listen", address, "--timeout=5m", "--log-level=debug", "--log-format=json")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "nats_balance", "serve", *targets, *options),
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(source)},
        limit=2**20,
    )
    assert process.stderr
    totals: list[_Totals] = []
    try:
        while len(totals) < _FIRST_POLLS + _POLLS:
            if json.loads(await process.stderr.readline())["event"] == "polled":
                totals.append(_Totals(time.monotonic(), cpu_seconds(process.pid), await _received(address)))
        peak = peak_memory(process.pid)
    finally:
        process.terminate()
        await process.communicate()
    first, last = totals[_FIRST_POLLS - 1], totals[-1]
    seconds = last.at - first.at
    return Usage((last.cpu - first.cpu) / seconds, (last.received - first.received) / seconds, peak)


async def _received(address: str) -> float:
    """Scrape once a poll, as Prometheus would."""
    async with aiohttp.request("GET", f"http://{address}/metrics") as response:
        families = {own.name: own.samples for own in text_string_to_metric_families(await response.text())}
    assert not any(sample.value for sample in families["nats_balance_poll_errors"])
    return families["nats_balance_poll_received_bytes"][0].value

"""The programs that are measured, each in a fresh process. Each prints its figures as JSON."""

import asyncio
import json
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

import aiohttp

import nats_balance.cli  # noqa: F401 - so that memory is that of the real command
from nats_balance.analysis.facts import analyse
from nats_balance.config.loader import ConfigInputs
from nats_balance.config.schema import Config
from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import listening, tune_interpreter
from nats_balance.planner.plan import make_plan
from nats_balance.sources.poller import Poller

Figures = dict[str, float]
POLLS = 20
"""Five minutes at the default interval: one reading of the configs, and over two rounds of terms."""


def _config(targets: list[str]) -> Config:
    # The long timeout is for the simulated servers, which build each reply on its first request.
    settings = {"TARGETS": ",".join(targets), "LISTEN": "127.0.0.1:0", "LOG_LEVEL": "error", "TIMEOUT": "5m"}
    return ConfigInputs(None, {f"NATS_BALANCE_{key}": value for key, value in settings.items()}).load()


async def _cpu_seconds(work: Callable[[], Awaitable[object]]) -> float:
    began = time.process_time()
    await work()
    return time.process_time() - began


async def baseline(targets: list[str], accounts: list[str]) -> Figures:
    pages = [
        "jsz?accounts=true&streams=true&consumers=true&limit=10000000",
        *(f"raftz?acc={name}" for name in accounts),
    ]
    async with aiohttp.ClientSession(read_bufsize=2**18) as session:

        async def fetch_everything() -> None:
            for url in (f"{target}/{page}" for target in targets for page in pages):
                async with session.get(url) as response:
                    json.loads(await response.read())

        return {"cpu": statistics.median([await _cpu_seconds(fetch_everything) for _ in range(3)])}


async def exporter(targets: list[str], _accounts: list[str]) -> Figures:
    config = _config(targets)
    loop = PollLoop(config, lambda: config)
    tune_interpreter()
    async with listening(loop) as url:
        costs = [await _cpu_seconds(loop.poll) for _ in range(POLLS)]
        stats, report = loop.monitor.stats, loop.publication.report
        assert (stats.errors.total(), len(report.servers)) == (0, 5), report.problems
        figures = {"cpu": statistics.mean(costs), "first_cpu": costs[0], "seconds": stats.duration or 0}
        figures |= {"requests": stats.requests / POLLS, "bytes": stats.received_bytes / POLLS}
        # Scrapes cost CPU too, so they come after the polls that were costed.
        print(json.dumps({"scrape": f"{url}/metrics"}), flush=True)
        for _ in range(5):
            await loop.poll()
        await loop.monitor.close()
    series = sum(not line.startswith(b"#") for line in loop.publication.metrics.splitlines())
    return figures | {"series": series, "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}


async def planner(targets: list[str], _accounts: list[str]) -> Figures:
    config = _config(targets)
    async with Poller(config) as poller:
        snapshot = (await poller.poll()).snapshot
    began = time.process_time()
    plan = make_plan(snapshot, analyse(snapshot, config.checks))
    return {"cpu": time.process_time() - began, "moves": len(plan.moves)}


if __name__ == "__main__":
    subject = {"baseline": baseline, "exporter": exporter, "planner": planner}[sys.argv[1]]
    print(json.dumps(asyncio.run(subject(sys.argv[2].split(","), sys.argv[3].split(",")))))

"""The programs that are measured, each in a fresh process. Each prints its figures as JSON."""

import asyncio
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

import nats_balance.cli.app
import nats_balance.cli.serve  # noqa: F401 - so that memory is that of the real command
from bench.fleet import REFERENCE_STREAMS, reference_fleet
from nats_balance.analysis.facts import analyse
from nats_balance.common.clock import Clock
from nats_balance.config.loader import ConfigInputs
from nats_balance.config.schema import Config
from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import listening, tune_interpreter
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.plan import make_plan
from nats_balance.reader.reader import Reader
from nats_balance.transport.connector import Connector

Figures = dict[str, float]
POLLS = int(os.environ.get("BENCH_POLLS", "5"))
_TIMED_SECONDS = 5


def _config(targets: list[str]) -> Config:
    # The long timeout is for the simulated servers, which build each reply on its first request.
    settings = {"TARGETS": ",".join(targets), "LISTEN": "127.0.0.1:0", "LOG_LEVEL": "error", "TIMEOUT": "5m"}
    # These are the figures of a full poll.
    settings["QUIET_POLLS"] = "never"
    return ConfigInputs(None, {f"NATS_BALANCE_{key}": value for key, value in settings.items()}).load()


async def _cpu_seconds(work: Callable[[], Awaitable[object]]) -> float:
    began = time.process_time()
    await work()
    return time.process_time() - began


async def exporter(targets: list[str]) -> Figures:
    config = _config(targets)
    loop = PollLoop(config, lambda: config, Clock())
    tune_interpreter()
    async with listening(loop) as url:
        costs = [await _cpu_seconds(loop.poll) for _ in range(POLLS)]
        stats, report = loop.monitor.stats, loop.publication.report
        assert not stats.errors.total(), report.problems
        figures = {"cpu": statistics.mean(costs), "first_cpu": costs[0], "seconds": stats.duration or 0}
        figures |= {"requests": stats.requests / POLLS, "bytes": stats.received_bytes / POLLS}
        loop.monitor.reader.time_the_servers()
        await loop.poll()
        # The servers are timed all through an interval, whatever the length of a poll.
        figures["timing"] = await _cpu_seconds(lambda: asyncio.sleep(_TIMED_SECONDS)) * 15 / _TIMED_SECONDS
        # Scrapes cost CPU too, so they come after the polls that were costed.
        print(json.dumps({"scrape": f"{url}/metrics"}), flush=True)
        for _ in range(2):
            await loop.poll()
        await loop.monitor.close()
    series = sum(not line.startswith(b"#") for line in loop.publication.metrics.splitlines())
    return figures | {"series": series, "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}


def _reference_rates(snapshot: Snapshot) -> dict[Asset, float]:
    fleet = reference_fleet(len(snapshot.stream_configs) // REFERENCE_STREAMS)
    streams = {name: stream for own in fleet.accounts.values() for name, stream in own.items()}
    return {group.asset: streams[group.asset.stream].rate for group in snapshot.groups}


async def planner(targets: list[str]) -> Figures:
    config = _config(targets)
    async with Reader(config, Clock(), Connector()) as reader:
        snapshot = (await reader.read_confirmed()).snapshot
    began = time.process_time()
    plan = make_plan(snapshot, analyse(snapshot, config.checks))
    figures = {"cpu": time.process_time() - began, "moves": len(plan.moves)}
    rates = _reference_rates(snapshot)
    began = time.process_time()
    plan = make_plan(snapshot, analyse(snapshot, config.checks), rates=rates)
    (busiest,) = plan.busiest
    return figures | {
        "load_cpu": time.process_time() - began,
        "load_moves": len(plan.moves),
        "before": busiest.before / busiest.mean,
        "after": busiest.after / busiest.mean,
    }


if __name__ == "__main__":
    subject = {"exporter": exporter, "planner": planner}[sys.argv[1]]
    print(json.dumps(asyncio.run(subject(sys.argv[2].split(",")))))

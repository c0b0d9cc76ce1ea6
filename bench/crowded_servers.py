"""What a poll costs real servers that hold as many groups as two cores can, with room to measure."""

import asyncio
import contextlib
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.fleet import REFERENCE_CONSUMERS, REFERENCE_STREAMS
from bench.real_servers import cpu_seconds
from bench.side_by_side import FIRST_POLLS, exporter_from
from bench.traffic import steady_traffic
from nats_balance.demo.jetstream import JetStream, connected
from nats_balance.demo.servers import LocalServer, Ports, join, start_all, until_formed

PART_OF_THE_REFERENCE = 1 / 3
STREAMS = round(REFERENCE_STREAMS * PART_OF_THE_REFERENCE)
CONSUMERS = round(REFERENCE_CONSUMERS * PART_OF_THE_REFERENCE)
_ACCOUNTS = [f"account{number}" for number in range(83)]
_RATE_EACH = 0.1
_ROUNDS, _POLLS, _IDLE_SECONDS = 3, 20, 10
_OFTEN = ("--interval=1s",)
"""At the default interval, the cost is lost in the noise of the groups' heartbeats."""


class PollCost(NamedTuple):
    cpu: float
    """Seconds of one server, on average."""
    lowest: float
    highest: float
    """Of the rounds."""
    received: float
    """Bytes from all servers."""


async def poll_costs(
    program: Path, folder: Path, ports: Ports, sources: Mapping[str, Path]
) -> tuple[float, dict[str, PollCost]]:
    """Return the cores that the servers use on their own, and what each exporter in `sources` adds."""
    servers = [LocalServer(f"crowded{number}", program, folder, ports) for number in range(5)]
    join("bench", servers)
    async with contextlib.AsyncExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
            for name in _ACCOUNTS:
                users = [{"user": name, "password": name}]
                server.settings["accounts"][name] = {"jetstream": "enabled", "users": users}
        await start_all(servers)
        for number, name in enumerate(_ACCOUNTS):
            account = await stack.enter_async_context(connected(servers, name))
            streams = await _fill(account, number)
            await stack.enter_async_context(steady_traffic(account.client, streams, _RATE_EACH))
        await until_formed(servers)
        targets = {
            "HTTP": [own.monitor_url for own in servers],
            "system account": [servers[0].client_url("sys")],
        }
        idle, rounds = [await _cores_in_use(servers)], defaultdict(list)
        # In turns, each between two readings of the idle servers, so that a drift of the host cancels out.
        for _ in range(_ROUNDS):
            for way, arguments in targets.items():
                for version, source in sources.items():
                    async with exporter_from(source, [*arguments, *_OFTEN], ports) as exporter:
                        first, before = await exporter.after_polls(FIRST_POLLS), cpu_seconds(servers)
                        last, after = await exporter.after_polls(_POLLS), cpu_seconds(servers)
                    idle.append(await _cores_in_use(servers))
                    added = after - before - statistics.mean(idle[-2:]) * (last.at - first.at)
                    rounds[f"{way}, {version}"].append((added / len(servers), last.received - first.received))
    return statistics.mean(idle), {case: _cost_of(own) for case, own in rounds.items()}


async def _fill(account: JetStream, number: int) -> list[str]:
    streams = [f"S{own}" for own in range(number, STREAMS, len(_ACCOUNTS))]
    for stream in streams:
        await account.add_stream(stream, max_msgs=1000)
    for own in range(number, CONSUMERS, len(_ACCOUNTS)):
        await account.add_consumer(streams[own // len(_ACCOUNTS) % len(streams)], f"consumer-{own}")
    return streams


async def _cores_in_use(servers: list[LocalServer]) -> float:
    before, began = cpu_seconds(servers), time.monotonic()
    await asyncio.sleep(_IDLE_SECONDS)
    return (cpu_seconds(servers) - before) / (time.monotonic() - began)


def _cost_of(rounds: Sequence[tuple[float, float]]) -> PollCost:
    cpu = [seconds / _POLLS for seconds, _ in rounds]
    return PollCost(
        statistics.mean(cpu), min(cpu), max(cpu), statistics.mean(own for _, own in rounds) / _POLLS
    )

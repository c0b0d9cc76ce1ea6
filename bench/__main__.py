"""`make bench`: prints the figures of docs/performance.md. Linux only."""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
from pathlib import Path

from bench import crowded_servers
from bench.by_load import cpu_by_load
from bench.commands import cost_of, seconds_to_answer
from bench.guard import answers
from bench.hanging import with_all_but_one_hanging
from bench.processes import measure, serving
from bench.real_servers import CONSUMERS_EACH, STREAMS, server_cpu
from bench.side_by_side import source_of, usages_of
from bench.state import poll_cost, seconds_to_start
from bench.storms import DAYS, ELECTIONS_AN_HOUR, month_of_storms
from bench.timing import timing_cost
from bench.verify import verify_figures
from nats_balance.demo.servers import LocalServer, Ports, start_all

FLEETS = {
    "1x": ("many-accounts", 1),
    "10x": ("many-accounts", 10),
    "1x-one-account": ("one-account", 1),
    "10x-one-account": ("one-account", 10),
}
SERVING = {"serve-1x": "1x", "serve-10x": "10x"}
PARTS = [
    *SERVING,
    *FLEETS,
    "state",
    "guard",
    "wide",
    "hanging",
    "start",
    "timing",
    "load",
    "real",
    "crowded",
    "verify",
]
POLLS = {1: 12, 10: 6}
PROGRAM = Path(".tools/bin/nats-server").absolute()
SOURCE = Path("src").absolute()
MIB = 2**20


async def side_by_side(name: str, broker: str, earlier: Path, ports: Ports) -> None:
    print(
        f"\nTwo minutes of serve at {name}, and in brackets as a multiple of the earlier commit", flush=True
    )
    async with serving(*FLEETS[name], broker) as urls:
        for source, targets in (("HTTP", urls), ("system account", [broker])):
            now, then = await usages_of((SOURCE, earlier), targets, ports)
            print(
                f"  {source}: {now.cores:.1%} of a core ({now.cores / then.cores:.3f}x); "
                f"{now.bytes_a_second / 1e6:.3f} MB/s ({now.bytes_a_second / then.bytes_a_second:.3f}x); "
                f"peak {now.peak / MIB:.0f} MiB ({now.peak / then.peak:.2f}x)",
                flush=True,
            )


async def reference(name: str, broker: str) -> None:
    shape, scale = FLEETS[name]
    print(f"\n{name}", flush=True)
    async with serving(shape, scale, broker) as urls:
        if shape == "many-accounts":
            plan = await measure("planner", urls)
            print(
                f"  plan: {plan['cpu']:.2f} CPU-s for {plan['moves']:,} moves; "
                f"by load {plan['load_cpu']:.2f} for {plan['load_moves']:,}, "
                f"from {plan['before']:.2f}x the mean to {plan['after']:.2f}x"
            )
        for source, targets in (("HTTP", urls), ("system account", [broker])):
            figures = await measure("exporter", targets, POLLS[scale])
            cpu = figures["cpu"] + figures["timing"]
            print(
                f"  {source}: {cpu:.2f} CPU-s an interval, of which timing {figures['timing']:.2f}; "
                f"peak {figures['peak'] / MIB:.0f} MiB; slowest scrape {figures['slowest'] * 1000:.0f} ms; "
                f"{figures['series']} series",
                flush=True,
            )


async def state(name: str, broker: str, folder: Path) -> None:
    print(f"\nThe state folder at {name}", flush=True)
    async with serving(*FLEETS[name], broker) as urls:
        cost = await poll_cost(urls, folder, FLEETS[name][1])
        print(
            f"  saving: {cost['saving']:.3f} CPU-s beside a poll's {cost['poll']:.2f}, or "
            f"{cost['saving'] / cost['poll']:.1%}; {cost['written'] / MIB:.1f} MiB written a poll; "
            f"file {cost['size'] / MIB:.1f} MiB; peak {cost['peak'] / MIB:.0f} MiB",
            flush=True,
        )
        sizes = await asyncio.to_thread(month_of_storms, folder / "state.sqlite")
        print(
            f"  {DAYS} days of {ELECTIONS_AN_HOUR:,} elections an hour: "
            f"at most {max(sizes) / MIB:.0f} MiB, and {sizes[-1] / MIB:.0f} at the end",
            flush=True,
        )
        for case, options in (("without it", ()), ("with that file", ("--state-dir", str(folder)))):
            starts = [await seconds_to_start(urls, *options) for _ in range(3)]
            median = {key: statistics.median(start[key] for start in starts) for key in starts[0]}
            print(
                f"  a start {case}: listens after {median['listens']:.1f} s, ready after "
                f"{median['ready']:.1f} s; a stream's events in {median['search']:.1f} s",
                flush=True,
            )


async def guard(name: str, broker: str) -> None:
    async with serving(*FLEETS[name], broker) as urls:
        found = [answer async for answer in answers(urls)]
    seconds = [own for own, _ in found]
    print(
        f"\nThe guard at {name}: median {statistics.median(seconds):.1f} s, slowest {max(seconds):.1f} s; "
        f"{' '.join('yes' if is_allowed else 'no' for _, is_allowed in found)}",
        flush=True,
    )


async def wide(broker: str) -> None:
    print("\nServers with 80 groups each, while skew findings hold")
    for size in (25, 50, 100, 200):
        async with serving("wide", size, broker) as urls:
            poll = await measure("exporter", urls, polls=3)
            check, plan = await asyncio.gather(cost_of("check", *urls), cost_of("plan", *urls))
        print(
            f"  {size}: {poll['bytes'] / 1e6:.1f} MB a poll; poll {poll['cpu']:.2f} CPU-s, "
            f"{poll['peak'] / MIB:.0f} MiB; check {check.cpu:.1f} CPU-s, {check.peak / MIB:.0f} MiB; "
            f"plan {plan.cpu:.1f} CPU-s, {plan.peak / MIB:.0f} MiB",
            flush=True,
        )


async def crowded(folder: Path, ports: Ports, commit: str) -> None:
    sources = {commit: source_of(commit, folder), "now": SOURCE}
    idle, costs = await crowded_servers.poll_costs(PROGRAM, folder, ports, sources)
    print(
        f"\nFive real servers, {crowded_servers.STREAMS:,} streams, {crowded_servers.CONSUMERS:,} consumers, "
        f"using {idle:.2f} cores on their own; what a poll costs one of them:"
    )
    for case, cost in costs.items():
        implied = cost.cpu / crowded_servers.PART_OF_THE_REFERENCE / 15
        print(
            f"  {case}: {cost.cpu * 1000:.0f} ms ({cost.lowest * 1000:.0f} to {cost.highest * 1000:.0f}), so "
            f"{implied:.1%} of a core in the reference fleet; {cost.received / 1e6:.3f} MB from all",
            flush=True,
        )


async def real(parts: list[str], folder: Path, ports: Ports) -> None:
    if "load" in parts:
        print("\nThree real servers with three hot streams; CPU of each, around apply --by load:")
        async for when, each in cpu_by_load(PROGRAM, folder, ports):
            cores = ", ".join(f"{own:.1%}" for own in each)
            print(f"  {when}: {cores}; the busiest is {max(each) / statistics.mean(each):.2f}x", flush=True)
    if "real" in parts:
        print(
            f"\nFive busy real servers, {STREAMS} streams, {STREAMS * CONSUMERS_EACH} consumers; CPU of one:"
        )
        async for case, share in server_cpu(PROGRAM, folder, ports):
            print(f"  {case}: {share:.1%} of a core", flush=True)
    if "verify" in parts:
        print("\nVerifying an R3 stream on three real servers:")
        async for line in verify_figures(PROGRAM, folder, ports):
            print(f"  {line}", flush=True)


async def main(parts: list[str], commit: str) -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Ports()) as ports:
        folder = Path(name)
        # A real server carries the simulated system account's requests, in an ordinary account.
        broker = LocalServer("broker", PROGRAM, folder, ports)
        broker.settings["max_payload"] = 32 * MIB
        try:
            await start_all([broker])
            for part in filter(SERVING.__contains__, parts):
                await side_by_side(SERVING[part], broker.client_url("shop"), source_of(commit, folder), ports)
            for fleet in filter(FLEETS.__contains__, parts):
                await reference(fleet, broker.client_url("shop"))
            for fleet in ("1x", "10x") if "state" in parts else ():
                await state(fleet, broker.client_url("shop"), folder / fleet)
            for fleet in ("1x", "10x") if "guard" in parts else ():
                await guard(fleet, broker.client_url("shop"))
            if "wide" in parts:
                await wide(broker.client_url("shop"))
        finally:
            broker.kill()
        if "hanging" in parts:
            hung = await with_all_but_one_hanging(200)
            print(
                f"\n199 of 200 hanging servers read as down after {hung['down_after']:.0f} s at most, "
                f"and the next poll takes {hung['next_poll']:.1f} s"
            )
        for flag in ("--version", "--help") if "start" in parts else ():
            print(f"\n{flag}: {seconds_to_answer(flag):.2f} s", flush=True)
        for size in (5, 200) if "timing" in parts else ():
            print(f"\nTiming {size} servers: {(await timing_cost(size))['cores']:.1%} of a core", flush=True)
        if "crowded" in parts:
            await crowded(folder, ports, commit)
        await real(parts, folder, ports)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--beside", default="7d415ea", help="the earlier commit to compare with")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.only, arguments.beside))

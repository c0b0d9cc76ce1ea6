"""`make campaign`: prints the figures of docs/testing.md. Linux only."""

import argparse
import asyncio
import random
import shlex
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

from tests.campaign.episode import Episode, Tally
from tests.campaign.reading import ReadingEpisode
from tests.support.exporter import COMMAND
from tests.support.lab import Lab
from tests.support.programs import server_program

VERSIONS = ("2.10", "2.11", "2.12", "newest")
UPGRADES = ("2.10>2.11", "2.11>2.12", "2.12>newest", "2.10>newest")
_MOVES_EVERY = 4
_READING_EVERY = 3


class Plan(NamedTuple):
    versions: str
    """One version, or two as in UPGRADES."""
    seed: int

    def __str__(self):
        return f"{self.versions}:{self.seed}"


def plan_from(text):
    versions, _, seed = text.rpartition(":")
    return Plan(versions, int(seed))


async def campaign(plans, options):
    tallies, at_once = {plan.versions: Tally() for plan in plans}, asyncio.Semaphore(options.parallel)

    async def episode(plan):
        first, *later = map(server_program, plan.versions.split(">"))
        moves = not later and plan.seed % _MOVES_EVERY == 0
        kind = ReadingEpisode if not later and not moves and plan.seed % _READING_EVERY == 0 else Episode
        tally, rounds = tallies[plan.versions], 1 if later else options.rounds
        async with at_once:
            with tempfile.TemporaryDirectory() as folder:
                lab = Lab(Path(folder), first)
                try:
                    async with lab.stack:
                        await kind(lab, plan.seed, tally, options.command, moves, *later).run(rounds)
                except Exception:
                    tally.counts["episodes that failed"] += 1
                    print(f"{plan} failed: {traceback.format_exc()}", flush=True)
                for log in Path(folder).glob("*/*/log") if options.logs else ():
                    shutil.copy(log, options.logs / f"{plan.seed}-{log.parent.name}.log")
        print(f"{plan} has ended; {sum(own.tested for own in tallies.values())} answers tested", flush=True)

    await asyncio.gather(*map(episode, plans))
    return tallies


def report(versions, tally):
    print(f"\nnats-server {versions}")
    for name, number in sorted(tally.counts.items()):
        print(f"  {name}: {number}")
    failures = {
        "false answers": tally.false_answers,
        "dead ends": tally.dead_ends,
        "needless refusals": tally.needless_refusals,
    }
    for title, found in failures.items():
        print(f"  {title}: {len(found)}", *found, sep="\n    ", flush=True)
    return not any(failures.values()) and not tally.counts["episodes that failed"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", nargs="*", choices=VERSIONS, default=VERSIONS)
    parser.add_argument("--upgrades", nargs="*", choices=UPGRADES, default=UPGRADES)
    parser.add_argument("--episodes", type=int, default=6, help="for each version; an upgrade gets a third")
    parser.add_argument(
        "--repeat", nargs="+", type=plan_from, metavar="VERSIONS:SEED", help="run these, and draw no seeds"
    )
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--parallel", type=int, default=4, help="clusters at once")
    parser.add_argument("--command", type=shlex.split, default=COMMAND, help="the nats-balance to test")
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="keep the servers' logs in this folder")
    options = parser.parse_args()
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    wanted = [*options.upgrades] * max(1, options.episodes // 3) + [*options.versions] * options.episodes
    plans = options.repeat or [Plan(versions, random.randrange(10**6)) for versions in wanted]
    print("To run these seeds again: --repeat", shlex.join(map(str, plans)), flush=True)
    passed = [report(*item) for item in asyncio.run(campaign(plans, options)).items()]
    sys.exit(0 if all(passed) else 1)

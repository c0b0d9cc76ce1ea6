"""`make campaign`: prints the figures of docs/evidence.md. Linux only."""

import argparse
import asyncio
import shlex
import sys
import tempfile
from pathlib import Path

from tests.campaign.episode import Episode, Tally
from tests.conftest import VERSIONS
from tests.support.exporter import COMMAND
from tests.support.lab import Lab
from tests.support.programs import need


async def campaign(version, options):
    tally, at_once = Tally(), asyncio.Semaphore(options.parallel)

    async def episode(seed, moves):
        async with at_once:
            with tempfile.TemporaryDirectory() as folder:
                lab = Lab(Path(folder), need(VERSIONS[version]))
                async with lab.stack:
                    await Episode(lab, seed, tally, options.command, moves).run(options.rounds)

    await asyncio.gather(
        *(episode(seed, moves=False) for seed in options.seeds),
        *(episode(seed, moves=True) for seed in options.move_seeds),
    )
    print(f"\nnats-server {version}")
    for name, number in sorted(tally.counts.items()):
        print(f"  {name}: {number}")
    for title, found in (
        ("false answers", tally.false_answers),
        ("needless refusals", tally.needless_refusals),
    ):
        print(f"  {title}: {len(found)}", *found, sep="\n    ", flush=True)
    return not tally.false_answers and not tally.needless_refusals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", nargs="+", choices=VERSIONS, default=["2.10", "newest"])
    parser.add_argument(
        "--seeds", nargs="*", type=int, default=range(1, 13), help="odd ones have 3 servers, even ones 5"
    )
    parser.add_argument(
        "--move-seeds", nargs="*", type=int, default=range(21, 27), help="these also move data"
    )
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--parallel", type=int, default=4, help="clusters at once")
    parser.add_argument("--command", type=shlex.split, default=COMMAND, help="the nats-balance to test")
    options = parser.parse_args()
    passed = [asyncio.run(campaign(version, options)) for version in options.versions]
    sys.exit(0 if all(passed) else 1)

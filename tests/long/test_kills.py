"""The real exporter, killed at random moments beside a busy cluster that holds elections."""

import asyncio
import itertools
import random

import pytest

from tests.support.exporter import daemon
from tests.support.workload import writing

KILLS = 200


@pytest.mark.hungry
@pytest.mark.timeout(1800)
async def test_200_kills_leave_a_state_that_opens_and_no_false_finding(lab):
    cluster, chance = await lab.cluster(3), random.Random(1)
    shop, streams = await lab.client(cluster), [f"S{number}" for number in range(6)]
    for number, stream in enumerate(streams):
        await shop.add_stream(stream, replicas=3 if number % 3 else 1, max_msgs=10**number)
    arguments = (*cluster.urls, "--interval", "0.1s", "--state-dir", lab.folder / "state")
    env = {"NATS_BALANCE_CONFIRM_AFTER": "1s"}

    async def elect():
        for stream in itertools.cycle(("S1", "S2", "S4")):
            await shop.step_down(stream)
            await asyncio.sleep(2)

    lab.stack.callback(asyncio.create_task(elect()).cancel)
    async with writing(shop, streams, writers=1):
        for kill in range(KILLS):
            with daemon(lab.folder, *arguments, env=env) as exporter:
                # Every fourth dies before its first poll has ended, and the others among their writes.
                await exporter.until_logged("target answers" if kill % 4 else "serving")
                await asyncio.sleep(chance.uniform(0, 0.3))
                exporter.process.kill()
                assert '"event": "state"' not in exporter.log
        exporter = lab.daemon(*arguments)
        scrape = await exporter.next_polls(5)

    assert (scrape.value("state_writable"), scrape.value("state_damaged_files")) == (1, 0)
    assert [file.name for file in (lab.folder / "state").glob("*.sqlite")] == ["state.sqlite"]
    assert len(await exporter.events("gap")) > KILLS / 10
    assert len(await exporter.events("server_start")) == 3
    checks = {event["check"] for event in await exporter.events("finding")}
    assert checks.isdisjoint({"sequence_regressed", "stream_unavailable", "meta_size_decreased"})

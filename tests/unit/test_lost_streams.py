"""A stream that stopped or fell back, told from one that was deleted or made again."""

import pytest

from tests.support.copies import one_stream, serve


@pytest.fixture
async def simulation(simulate):
    return await simulate(one_stream())


async def test_a_stream_that_stops_after_a_rollback_is_not_taken_for_deleted(simulation):
    serve(simulation, lambda *_: None, metadata={"_nats.req.level": "4"})
    watcher = simulation.watch()
    await watcher.poll()

    stream = simulation.fleet.accounts["APP"].pop("S")
    simulation.edit = dict.fromkeys(
        simulation.urls, lambda page, reply: page == "jsz" and reply["api"].update(level=3)
    )
    for _ in range(6):
        assert (await watcher.poll()).findings("asset_not_running", "stream", "severity") == {
            ("S", "critical")
        }

    simulation.fleet.accounts["APP"]["S"] = stream
    simulation.edit.clear()
    assert (await watcher.poll()).status("asset_not_running") == "ok"


async def test_a_deleted_stream_does_not_come_back_when_its_server_dies(simulation):
    simulation.fleet.add_stream("SINGLE", [1])
    watcher = simulation.watch()
    await watcher.poll()
    del simulation.fleet.accounts["APP"]["SINGLE"]
    await watcher.poll()
    simulation.fleet.servers["nats-1"].dead = True
    assert (await watcher.poll()).findings("stream_unavailable", "stream") == set()


async def test_a_fallen_end_warns_for_an_hour_and_a_stream_made_again_does_not(simulation):
    fleet, watcher = simulation.fleet, simulation.watch()
    fallen = fleet.add_stream("FALLEN", [1], size=50_000)
    fleet.add_stream("AGAIN", [1], size=50_000)
    await watcher.poll()
    fallen.bytes = 0
    fleet.add_stream("AGAIN", [1])

    assert (await watcher.poll()).findings("sequence_regressed", "stream", "server_name") == {
        ("FALLEN", "nats-1")
    }
    fallen.bytes = 90_000
    simulation.tick(3500)
    assert (await watcher.poll()).status("sequence_regressed") == "warning"
    simulation.tick(100)
    assert (await watcher.poll()).status("sequence_regressed") == "ok"

"""A mirror that stands still."""

import pytest

from tests.support.copies import one_stream, serve


@pytest.fixture
async def simulation(simulate):
    return await simulate(one_stream())


@pytest.mark.parametrize(
    ("silent_seconds", "statuses"), [(1, ["ok", "ok", "ok", "warning"]), (31, ["warning"] * 4)]
)
async def test_a_mirror_that_stands_still_has_stalled_after_30_s_whatever_its_lag(
    simulation, silent_seconds, statuses
):
    simulation.fleet.add_stream("MIRROR", [0, 1, 2], size=10_000)

    def as_mirror(_name, _poll, stream, _reply):
        if stream["name"] == "MIRROR":
            stream["mirror"] = {"name": "S", "lag": 0, "active": silent_seconds * 10**9}

    serve(simulation, as_mirror, mirror={"name": "S"})
    watcher, seen = simulation.watch(), []
    for _ in statuses:
        simulation.tick(-4)
        seen.append((await watcher.poll()).status("mirror_stalled"))
    assert seen == statuses

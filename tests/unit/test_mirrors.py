"""A mirror or a source that stands still."""

from datetime import timedelta

import pytest

from bench.replies import START
from tests.support.copies import as_follower, one_stream


@pytest.fixture
async def simulation(simulate):
    return await simulate(one_stream())


@pytest.mark.parametrize("role", ["mirror", "source"])
@pytest.mark.parametrize(
    ("silent_seconds", "statuses"),
    [(1, ["warning"] * 4), (8, ["unknown", "ok", "ok", "warning"]), (31, ["warning"] * 4)],
    ids=["in touch", "out of touch for a moment", "out of touch"],
)
async def test_one_that_stands_still_short_of_its_origin_has_stalled_whatever_its_lag(
    simulation, role, silent_seconds, statuses
):
    as_follower(simulation, role, silent_seconds)
    watcher, seen = simulation.watch(), []
    for _ in statuses:
        simulation.tick(-4)
        seen.append((await watcher.poll()).status("mirror_stalled"))
    assert seen == statuses


@pytest.mark.parametrize(("newest", "status"), [("11:59:59", "ok"), ("11:00:00", "warning")])
async def test_a_source_that_has_had_more_than_its_origin_holds_is_judged_by_its_newest_message(
    simulation, newest, status
):
    as_follower(simulation, "source", 1, first_seq=991, last_seq=1000, last_ts=f"2026-01-01T{newest}Z")
    assert (await simulation.watch().poll()).status("mirror_stalled") == status


@pytest.mark.parametrize(("age", "status"), [(8, "ok"), (60, "unknown")])
async def test_a_first_poll_excuses_a_pause_only_if_the_mirrors_newest_message_shows_that_it_is_short(
    simulation, age, status
):
    first_poll = START + timedelta(seconds=15)
    as_follower(simulation, "mirror", 8, last_ts=(first_poll - timedelta(seconds=age)).isoformat())
    assert (await simulation.watch().poll()).status("mirror_stalled") == status

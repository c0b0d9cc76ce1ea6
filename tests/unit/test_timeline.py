"""Asking the timeline about a span of time."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from nats_balance.config.values import time_span
from tests.support.exporter import run_in_process
from tests.support.restarts import ProcessClock, Restartable, small_fleet

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
ELEVEN = NOW - timedelta(hours=1)


@pytest.mark.parametrize(
    "text",
    [
        "1h",
        "3600",
        "2027-01-02T11:00:00Z",
        "2027-01-02 11:00:00Z",
        "2027-01-02t11:00:00z",
        " 2027-01-02 11:00 ",
        "2027-01-02 11:00 UTC",
        "2027-01-02T12:00:00+01:00",
        "2027-01-02T12:00:00 01:00",
        "2027-01-02T11:00:00.000000000Z",
        f"{ELEVEN.timestamp():.0f}",
    ],
)
def test_a_time_as_people_type_or_paste_it(text):
    assert time_span(text, "", NOW) == (ELEVEN, None)


@pytest.mark.parametrize(
    "text", ["yesterday", "11:00", "02/01/2027", "2027-13-01", "-5m", "1e99", "0001-01-01"]
)
def test_anything_else_is_refused_with_both_forms(text):
    with pytest.raises(ValueError, match=r"until: .* is neither a duration such as 2h nor a timestamp"):
        time_span("", text, NOW)


@pytest.fixture
async def exporter(simulate, tmp_path):
    """nats-3 restarts at 00:17:10, the exporter is away from 00:17:25 for three days, then nats-4 dies."""
    simulation = await simulate(small_fleet())
    exporter = await Restartable.on(simulation, tmp_path)
    simulation.tick()
    simulation.restart("nats-3")
    await exporter.poll()
    await exporter.restart(away=3 * 86400)
    await exporter.poll(2)
    simulation.fleet.servers["nats-4"].dead = True
    await exporter.poll(2)
    return exporter


async def events(exporter, *arguments):
    clock = ProcessClock(exporter.simulation)
    return await asyncio.to_thread(
        run_in_process, "events", "--exporter", exporter.url, *arguments, clock=clock
    )


def told(answer):
    return [(event["type"], event.get("server")) for event in answer["events"]]


async def test_several_types_between_two_times(exporter):
    types = ("--type", "server_stop", "--type", "server_start,gap", "--json")
    whole = await events(exporter, "--since", "2026-01-02 00:16", *types)
    assert told(whole.json) == [
        ("server_stop", "nats-3"),
        ("server_start", "nats-3"),
        ("gap", None),
        ("server_stop", "nats-4"),
    ]
    assert (
        told((await events(exporter, "--until", "2026-01-02T00:17:10Z", *types)).json) == told(whole.json)[:2]
    )
    assert (
        told((await events(exporter, "--since", "4d", "--until", "2d", *types)).json) == told(whole.json)[:3]
    )
    by_route = await exporter.json(
        "/api/events?since=2026-01-02T00:16&type=gap&type=server_stop&type=server_start"
    )
    assert by_route["events"] == whole.json["events"]


async def test_a_gap_shows_whatever_is_asked_about_a_time_within_it(exporter):
    within = ("--since", "2026-01-03", "--until", "2026-01-04", "--type", "stall", "--server", "nats-1")
    answer = (await events(exporter, *within, "--json")).json
    assert answer["events"] == []
    assert [(gap["time"], gap["until"], gap["seconds"]) for gap in answer["gaps"]] == [
        ("2026-01-02T00:17:25Z", "2026-01-05T00:17:25Z", 3 * 86400)
    ]
    words = "The exporter was away for 72 h, until 2026-01-05T00:17:25Z"
    assert words in (await events(exporter, *within)).out
    assert words in (await exporter.get("/events?since=2026-01-03&until=2026-01-04&type=stall"))[1]
    assert (await events(exporter, "--since", "4d")).out.count(words) == 1
    assert (await events(exporter, "--since", "20s", "--json")).json["gaps"] == []


async def test_it_says_where_the_timeline_begins(exporter):
    assert "The timeline begins at 2026-01-02T00:16:40Z" in (await events(exporter, "--since", "30d")).out
    assert "begins" not in (await events(exporter)).out


async def test_a_span_that_ends_before_it_begins_or_an_unknown_type_is_refused(exporter):
    backwards = await events(exporter, "--since", "1h", "--until", "2h")
    assert (backwards.code, "--until: 2h is earlier than the start" in backwards.err) == (3, True)
    assert (await events(exporter, "--type", "stal", "--type", "stall")).code == 3
    for query in ("since=1h&until=2h", "until=soon", "type=stal&type=stall"):
        assert (await exporter.get(f"/api/events?{query}"))[0] == 400


async def test_a_stop_that_was_none_leaves_the_stored_timeline_too(exporter):
    await exporter.restart()
    exporter.simulation.fleet.servers["nats-4"].dead = False
    await exporter.poll()
    await exporter.restart()
    assert [event["server"] for event in await exporter.events("server_stop")] == ["nats-3"]

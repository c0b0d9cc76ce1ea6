"""Announced step-downs and storms, told apart over simulated time."""

from datetime import timedelta

import pytest
from aiohttp import web

from bench.replies import START
from nats_balance.model.announcement import Announcement, announcement_in
from nats_balance.model.snapshot import Asset
from tests.support.simulated import piled_up


class Announcer:
    """Keeps the closed connections of nats-0."""

    def __init__(self, simulation):
        self._fleet, self._closed = simulation.fleet, []
        simulation.misbehave["nats-0"] = self._answer

    def close(self, name):
        stop = START + timedelta(seconds=self._fleet.seconds, microseconds=len(self._closed))
        self._closed.insert(0, {"name": name, "stop": stop.isoformat()})

    def say(self, what, stream=""):
        self.close(Announcement("1-a", "apply", what, Asset("", "APP", stream) if stream else None).name)

    def step_down(self, stream):
        self.say("step-down", stream)
        elect_next(self._fleet.accounts["APP"][stream])

    async def _answer(self, request, reply):
        if request.match_info["page"] != "connz":
            return web.Response(body=reply)
        offset, limit = (int(request.query[option]) for option in ("offset", "limit"))
        now = START + timedelta(seconds=self._fleet.seconds)
        return web.json_response(
            {"now": now.isoformat(), "connections": self._closed[offset : offset + limit]}
        )


def elect_next(group):
    group.elect(group.members[(group.members.index(group.leader) + 1) % len(group.members)])


@pytest.fixture
async def watched(simulate):
    simulation = await simulate(piled_up(streams=12))
    watcher = simulation.watch()
    await watcher.poll()
    return simulation, Announcer(simulation), watcher


async def status(watcher):
    return (await watcher.poll()).status("frequent_elections")


async def test_every_announced_try_is_counted_and_excused(watched):
    _, run, watcher = watched
    for number in range(4):
        for _ in range(7):
            run.step_down(f"S{number}")
        for _ in range(400):
            run.close("another client")
        assert await status(watcher) == "ok"
    assert watcher.scrape.elections["stream"] == 28


@pytest.mark.parametrize("storm", ["S0", "S11"], ids=["in an announced group", "in another"])
async def test_a_storm_during_a_run_warns(watched, storm):
    simulation, run, watcher = watched
    for number in range(6):
        run.step_down(f"S{number}")
    for _ in range(5):
        elect_next(simulation.fleet.accounts["APP"][storm])
    assert await status(watcher) == "warning"
    assert "were 5 stream elections" in watcher.messages("frequent_elections")


async def test_a_step_down_that_brought_no_election_excuses_no_later_one(watched):
    simulation, run, watcher = watched
    for number in range(5):
        run.say("step-down", f"S{number}")
    for _ in range(3):
        await watcher.poll()
    for number in range(5):
        elect_next(simulation.fleet.accounts["APP"][f"S{number}"])
    assert await status(watcher) == "warning"


async def test_tries_that_a_late_reading_of_the_terms_shows_are_excused(simulate):
    fleet = piled_up(streams=12)
    for number in range(6):
        fleet.add_stream("IDLE", [0, 1, 2], leader=number % 3, account=f"OTHER{number}")
    simulation = await simulate(fleet)
    run, watcher = Announcer(simulation), simulation.watch(limits={"term_accounts_per_poll": 1})
    for _ in range(8):
        await watcher.poll()
    for number in [*range(8)] * 3:
        run.step_down(f"S{number}")
    run.say("run")

    assert {await status(watcher) for _ in range(8)} == {"ok"}
    assert watcher.scrape.elections["stream"] == 24


async def test_a_quiet_cluster_is_not_asked_for_its_connections(watched):
    simulation, run, watcher = watched
    run.step_down("S0")
    run.say("run")
    for _ in range(5):
        await watcher.poll()
    assert simulation.requests["nats-1", "connz"] == 2, "at the first poll, and for the election"


async def test_where_the_connections_cannot_be_read_the_finding_says_so(watched):
    simulation, run, watcher = watched

    async def hide_them(request, reply):
        return web.Response(status=403) if request.match_info["page"] == "connz" else web.Response(body=reply)

    simulation.misbehave["nats-0"] = hide_them
    for number in range(5):
        run.step_down(f"S{number}")
    assert await status(watcher) == "warning"
    assert "A rebalancing would look the same" in watcher.messages("frequent_elections")
    assert "does not give /connz" in watcher.messages("frequent_elections")


@pytest.mark.parametrize(
    "name",
    [
        "nats-balance",
        "nats-balance {",
        "nats-balance " + "[" * 4000,
        'nats-balance {"run": "1", "command": "<b>rm -rf</b>", "what": "run"}',
        'nats-balance {"run": "1", "command": "apply", "what": "step-down", "group": 7}',
    ],
)
def test_any_other_name_is_no_announcement(name):
    assert announcement_in(name) is None


def test_an_announcement_of_a_later_release_is_understood():
    name = 'nats-balance {"run":"1","command":"roll","what":"step-down","group":["","A","S",""],"more":1}'
    assert announcement_in(name) == Announcement("1", "roll", "step-down", Asset("", "A", "S"))


async def test_a_run_that_moves_to_another_connection_ends_only_with_that_one(watched):
    _, run, watcher = watched

    async def changes_after(what, connection):
        run.close(Announcement("1-a", "roll", what, connection=connection).name)
        elect_next(watched[0].fleet.accounts["APP"]["S0"])
        await watcher.poll()
        return [
            event.change
            for event in watcher.monitor.reader.latest.history.events
            if event.type == "operation"
        ]

    assert await changes_after("first change", 0) == ["began"]
    assert await changes_after("run", 1) == []
    assert await changes_after("restart", 2) == []
    assert await changes_after("run", 0) == []
    assert await changes_after("run", 2) == ["ended"]

"""A fault that has been found stays found, and none is made up, whatever else happens to a group."""

import random

import pytest

from bench.fleet import Fleet
from nats_balance.analysis.facts import analyse
from nats_balance.analysis.restart import judge_restart
from nats_balance.checks.assessment import assess
from tests.support.simulated import refuse

pytestmark = pytest.mark.slow

SEEDS = range(2)
ABOUT_COPIES = ("replica_diverged", "replica_lag", "group_degraded", "group_leaderless", "asset_not_running")
HAPPENINGS = (
    "nothing",
    "an election",
    "no leader",
    "a member is read before the election",
    "a member has not started it",
    "a server does not answer",
    "a restart",
)


def lose_messages(stream):
    stream["state"]["messages"] -= 20


def stay_behind(stream):
    stream["state"].update(messages=10, first_seq=1, last_seq=10, last_ts="2026-01-01T11:00:00Z")


def join_another_group(stream):
    stream["created"], stream["cluster"]["raft_group"] = "2025-12-01T00:00:00Z", "S-R3F-other"


def set_the_consumer_back(stream):
    for consumer in stream.get("consumer_detail", ()):
        consumer["delivered"]["consumer_seq"] = 3


def lose_the_consumer(stream):
    stream.pop("consumer_detail", None)


def trail_by_a_moment(stream):
    """Not a fault: on a busy stream, no two servers are read at the same message."""
    state = stream["state"]
    if state["first_seq"] > 1:
        state.update(first_seq=state["first_seq"] - 5, last_seq=state["last_seq"] - 5)
        state["last_ts"] = "2026-01-01T11:59:59Z"


class Weather:
    """One server's copy stays changed, while something else happens to the group at each poll."""

    def __init__(self, simulation, change, victim):
        self._simulation, self._change, self._victim = simulation, change, victim
        stream = simulation.fleet.accounts["APP"]["S"]
        self._groups = [stream, stream.consumers["c"]]
        self._happening, self._where = "nothing", ""
        for name in simulation.urls:
            simulation.edit[name] = lambda page, reply, name=name: page == "jsz" and self._edit(name, reply)

    def turn(self, happening, where):
        self._happening, self._where = happening, where
        self._simulation.misbehave = {where: refuse} if happening == "a server does not answer" else {}
        if happening == "a restart":
            self._simulation.restart(where)
        for group in self._groups:
            if happening == "no leader":
                group.leader = None
            elif happening == "a member is read before the election":
                group.elect(next(name for name in group.members if name not in (where, group.leader)))
            elif happening == "an election" or group.leader is None:
                group.elect(where)

    def _edit(self, name, reply):
        (account,) = reply["account_details"]
        (stream,) = account["stream_detail"]
        if name == self._victim:
            self._change(stream)
        if self._happening == "a member has not started it" and name == self._where:
            account["stream_detail"] = []
        if self._happening == "a member is read before the election":
            for view in (asset["cluster"] for asset in (stream, *stream.get("consumer_detail", ()))):
                if name == self._where:
                    view.pop("leader", None)
                for peer in view["replicas"]:
                    if peer["name"] == self._where:
                        peer.update(active=0, current=False)


async def polls_in_all_weathers(simulate, seed, change, size, rate):
    """Yields the victim, the statuses, who may restart, and what has happened."""
    chance, fleet = random.Random(f"{seed} {change.__name__} {size} {rate}"), Fleet.of(size)
    stream = fleet.add_stream("S", list(range(size)), size=45_000)
    stream.rate = stream.add_consumer("c").rate = rate
    simulation, victim = await simulate(fleet), chance.choice(stream.members)
    weather, story = Weather(simulation, change, victim), []
    async with simulation.reader() as reader:
        config = reader.config
        await reader.read_confirmed()
        for _ in range(25):
            story.append((chance.choice(HAPPENINGS), chance.choice(stream.members)))
            weather.turn(*story[-1])
            simulation.tick()
            snapshot = (await reader.read()).snapshot
            domains = analyse(snapshot, config.checks)
            statuses = {r.check: r.status for r in assess(snapshot, domains, config.checks).results}
            may_restart = {s.name for s in snapshot.servers if judge_restart(snapshot, domains, s).safe}
            yield victim, statuses, may_restart, str([victim, *story[-5:]])


@pytest.mark.parametrize("rate", [0, 100], ids=["idle", "busy"])
@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize(
    "damage", [lose_messages, stay_behind, join_another_group, set_the_consumer_back, lose_the_consumer]
)
@pytest.mark.parametrize("seed", SEEDS)
async def test_no_poll_says_ok_or_lets_a_good_copy_restart(simulate, seed, damage, size, rate):
    async for victim, statuses, may_restart, story in polls_in_all_weathers(
        simulate, seed, damage, size, rate
    ):
        assert {statuses[check] for check in ABOUT_COPIES} != {"ok"}, story
        if size == 3 or damage is lose_messages:
            assert may_restart <= {victim}, story


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("seed", SEEDS)
async def test_no_poll_calls_a_whole_copy_damaged(simulate, seed, size):
    async for _, statuses, _, story in polls_in_all_weathers(simulate, seed, trail_by_a_moment, size, 100):
        assert statuses["replica_diverged"] in ("ok", "unknown"), story
        assert statuses["replica_lag"] in ("ok", "unknown"), story

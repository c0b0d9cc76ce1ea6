"""Rebalancings and storms, told apart over simulated time."""

import random

import pytest

from bench.fleet import Fleet
from nats_balance.analysis.facts import analyse
from nats_balance.config.checks import Checks
from nats_balance.planner.plan import make_plan
from tests.support.simulated import piled_up

pytestmark = pytest.mark.slow


def elect_next(group):
    group.elect(group.members[(group.members.index(group.leader) + 1) % len(group.members)])


async def planned(simulation):
    snapshot = await simulation.snapshot()
    moves = []
    for move in make_plan(snapshot, analyse(snapshot, Checks())).moves:
        stream = simulation.fleet.accounts["APP"][move.group.asset.stream]
        moves.append((stream.consumers.get(move.group.asset.consumer, stream), move.target))
    return moves


@pytest.mark.parametrize("seed", range(3))
async def test_no_poll_during_a_rebalancing_warns_and_all_are_counted(simulate, seed):
    simulation = await simulate(piled_up(streams=25, size=5, consumers=8, seed=seed))
    watcher, moves = simulation.watch(), await planned(simulation)
    await watcher.poll()
    assert len(moves) > 40
    for start in range(0, len(moves), 7):
        for group, target in moves[start : start + 7]:
            group.elect(target)
        assert (await watcher.poll()).status("frequent_elections") == "ok"
    assert sum(watcher.scrape.elections.values()) == len(moves)


@pytest.mark.parametrize("storm", ["in one group", "in many groups"])
async def test_a_storm_during_a_rebalancing_warns(simulate, storm):
    simulation = await simulate(piled_up(streams=30))
    watcher, moves = simulation.watch(), await planned(simulation)
    await watcher.poll()
    unplanned = [stream for stream in simulation.fleet.streams() if all(stream is not g for g, _ in moves)]
    for step in range(4):
        for group, target in moves[5 * step : 5 * step + 5]:
            group.elect(target)
        for group in unplanned[:1] * 2 if storm == "in one group" else unplanned[2 * step : 2 * step + 2]:
            elect_next(group)
        await watcher.poll()
    assert watcher.scrape.status("frequent_elections") == "warning"


async def test_scattered_elections_are_no_rebalancing_even_where_each_helps(simulate):
    simulation = await simulate(piled_up())
    watcher, moves = simulation.watch(), await planned(simulation)
    await watcher.poll()
    for group, target in moves[:5]:
        simulation.tick(60)
        group.elect(target)
        await watcher.poll()
    assert watcher.scrape.status("frequent_elections") == "warning"


async def on_2_10(simulate, fleet):
    """It has no API level, and a step-down lands on any member."""
    simulation = await simulate(fleet)
    simulation.edit = dict.fromkeys(
        fleet.servers, lambda page, reply: page == "jsz" and reply["api"].pop("level")
    )
    return simulation


def tries(group, target, misses):
    """The leader passes between the two other members before it lands."""
    first, (other,) = group.leader, set(group.members) - {group.leader, target}
    missed = [first if miss % 2 else other for miss in range(misses)]
    return [(group, leader) for leader in (*missed, target)]


async def statuses(watcher, elections, per_poll, polls_after=6):
    seen = set()
    for start in range(0, len(elections) + polls_after * per_poll, per_poll):
        for group, leader in elections[start : start + per_poll]:
            group.elect(leader)
        seen.add((await watcher.poll()).status("frequent_elections"))
    return seen


@pytest.mark.parametrize("unlucky", [0, 1, 2, 3])
async def test_a_leader_that_takes_every_try_to_land_is_no_storm(simulate, unlucky):
    simulation = await on_2_10(simulate, piled_up(streams=6))
    watcher, moves = simulation.watch(), await planned(simulation)
    await watcher.poll()
    elections = [
        election
        for number, (group, target) in enumerate(moves)
        for election in tries(group, target, misses=19 if number == unlucky else 0)
    ]
    assert await statuses(watcher, elections, per_poll=6) == {"ok"}
    assert watcher.scrape.elections["stream"] == 23


async def test_a_first_move_that_has_a_poll_to_itself_belongs_to_the_rebalancing(simulate):
    simulation = await on_2_10(simulate, piled_up(streams=12))
    watcher, moves = simulation.watch(), await planned(simulation)
    await watcher.poll()
    assert await statuses(watcher, moves[:1], per_poll=1, polls_after=0) == {"ok"}
    elections = [*tries(*moves[1], misses=8), *moves[2:]]
    assert await statuses(watcher, elections, per_poll=6) == {"ok"}


async def test_tries_that_a_late_reading_of_the_terms_shows_belong_to_the_rebalancing(simulate):
    fleet = piled_up(streams=12)
    for number in range(6):
        fleet.add_stream("IDLE", [0, 1, 2], leader=number % 3, account=f"OTHER{number}")
    simulation = await on_2_10(simulate, fleet)
    watcher = simulation.watch(limits={"term_accounts_per_poll": 1})
    for _ in range(8):
        await watcher.poll()
    streams = list(fleet.accounts["APP"].values())
    elections = [
        election for number in range(8) for election in tries(streams[number], f"nats-{1 + number % 2}", 2)
    ]

    assert await statuses(watcher, elections, per_poll=12, polls_after=3) == {"ok"}
    assert watcher.scrape.elections["stream"] == 8
    assert await statuses(watcher, [], per_poll=1, polls_after=4) == {"ok"}
    assert watcher.scrape.elections["stream"] == 24


@pytest.mark.parametrize("seed", range(4))
async def test_a_rebalancing_by_chance_never_warns(simulate, seed):
    chance = random.Random(seed)
    simulation = await on_2_10(simulate, piled_up(chance.randint(3, 12), size=5, consumers=2, seed=seed))
    watcher, moves = simulation.watch(), await planned(simulation)
    await watcher.poll()
    elections = []
    for group, target in moves:
        elections += tries(group, target, misses=min(19, int(chance.expovariate(0.3))))
    assert await statuses(watcher, elections, per_poll=chance.randint(6, 14)) == {"ok"}


@pytest.mark.parametrize(
    ("groups", "each", "per_poll", "polls_after"),
    [(1, 6, 6, 5), (1, 26, 13, 0), (1, 10, 1, 0), (3, 6, 18, 0)],
    ids=["a burst, after a minute", "more than apply tries", "slower than apply", "three groups at once"],
)
async def test_leaders_that_change_by_chance_and_get_nowhere_warn(
    simulate, groups, each, per_poll, polls_after
):
    simulation = await on_2_10(simulate, piled_up(streams=12))
    watcher = simulation.watch()
    await watcher.poll()
    streams = list(simulation.fleet.streams())[:groups]
    elections = [(stream, f"nats-{(turn + 1) % 2}") for turn in range(each) for stream in streams]
    await statuses(watcher, elections, per_poll, polls_after)
    assert watcher.scrape.status("frequent_elections") == "warning"


async def test_a_burst_warns_at_once_where_no_plan_would_move_a_leader(simulate):
    fleet = Fleet.of(3)
    streams = [fleet.add_stream(f"S{number}", [0, 1, 2], leader=number) for number in range(3)]
    watcher = (await on_2_10(simulate, fleet)).watch()
    await watcher.poll()
    streams[0].elect("nats-0", terms=6)
    assert (await watcher.poll()).status("frequent_elections") == "warning"

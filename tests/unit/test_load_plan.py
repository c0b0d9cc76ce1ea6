"""Plans by load, against an exact solver and under rates that wander."""

import random
import statistics
from collections import Counter

import pytest
from msgspec.structs import replace

from nats_balance.analysis.facts import analyse
from nats_balance.config.checks import Checks
from nats_balance.model.snapshot import Asset
from nats_balance.planner.move_plan import MoveGoal, plan_moves
from nats_balance.planner.plan import make_plan
from tests.support.estate import Estate
from tests.support.snapshots import after
from tests.support.solver import lightest_busiest


def planned(snapshot, rates=None, drained=()):
    return make_plan(snapshot, analyse(snapshot, Checks()), drained, rates=rates)


def loads(snapshot, rates):
    total = Counter()
    for group in snapshot.groups:
        total[group.leader] += rates.get(group.asset, 0)
    return total


def heavy_tailed(seed):
    """Three to five servers, 8 to 30 streams, and for odd seeds some consumers and many idle streams."""
    chance = random.Random(seed)
    estate, rates = Estate.of(chance.randint(3, 5)), {}
    for number in range(chance.randint(8, 30)):
        members = chance.sample(list(estate.machines), chance.choice((1, 3, 3, 3, 3, 3, 3, 3)))
        consumers = [f"c{n}" for n in range(chance.choice((0, 0, 1, 4)) * (seed % 2))]
        estate.add(
            f"S{number}", *members, consumers={c: chance.sample(members, len(members)) for c in consumers}
        )
        rate = 0 if seed % 2 and chance.random() < 0.5 else 50 * chance.paretovariate(1.1)
        rates |= {Asset("", "APP", f"S{number}", name): rate for name in ("", *consumers)}
    return chance, estate.snapshot(), rates


def excess_over_the_best(seed):
    _, snapshot, rates = heavy_tailed(seed)
    groups = [(group.members, rates[group.asset]) for group in snapshot.groups if rates[group.asset]]
    best = lightest_busiest([server.name for server in snapshot.servers], groups)
    return max(loads(after(snapshot, planned(snapshot, rates).moves), rates).values()) / best - 1


@pytest.mark.slow
def test_the_busiest_server_is_near_an_exact_solvers():
    excess = [excess_over_the_best(seed) for seed in range(40)]
    print(f"mean {statistics.mean(excess):.1%}, worst {max(excess):.1%}")
    assert statistics.mean(excess) < 0.05
    assert min(excess) > -0.003


@pytest.mark.slow
def test_wandering_rates_move_nothing_after_the_first_plan():
    restless = []
    for seed in range(40):
        chance, snapshot, rates = heavy_tailed(seed)
        first = planned(snapshot, rates)
        snapshot = after(snapshot, first.moves)
        if not first.busiest[0].outcome.startswith("spread"):
            # It was inside the dead band, and may be at its edge.
            continue
        for _ in range(10):
            wandered = {asset: rate * chance.uniform(0.8, 1.2) for asset, rate in rates.items()}
            if planned(snapshot, wandered).moves:
                restless.append(seed)
    assert restless == []


@pytest.mark.slow
def test_a_plan_keeps_the_hard_goals_and_leaves_nothing_to_undo():
    outcomes = Counter()
    for seed in range(30):
        _, snapshot, rates = heavy_tailed(seed)
        drained = ["n0"] if seed % 3 == 0 else []
        plan = planned(snapshot, rates, drained)
        result = after(snapshot, plan.moves)
        assert all(move.target in move.group.members for move in plan.moves)
        assert not [group for group in result.groups if group.leader in drained and group.size > 1]
        assert plan.busiest[0].after == pytest.approx(max(loads(result, rates).values()))
        assert planned(result, rates, drained).moves == [], seed
        if plan.busiest[0].outcome == "spread":
            assert planned(result, drained=drained).moves == [], seed
        outcomes[plan.busiest[0].outcome] += 1
    assert outcomes["spread"] >= 10


def even_counts_with(*hot):
    """Each of five servers leads seven streams, and n0 leads those with these rates."""
    estate = Estate.of(5)
    for number in range(35):
        estate.add(f"S{number}", *(f"n{(number + step) % 5}" for step in range(3)))
    rates = {Asset("", "APP", name): 2 for name in estate.streams}
    return estate, rates | {Asset("", "APP", f"S{5 * number}"): rate for number, rate in enumerate(hot)}


def test_three_hot_streams_are_spread_and_idle_ones_go_the_other_way():
    estate, rates = even_counts_with(180, 180, 180)
    snapshot = estate.snapshot()
    assert planned(snapshot).moves == []

    plan = planned(snapshot, rates)

    result = after(snapshot, plan.moves)
    assert max(loads(result, rates).values()) == 180 + 6 * 2
    assert set(Counter(group.leader for group in result.groups).values()) == {7}
    assert len(plan.moves) <= 6


def test_one_stream_that_is_the_limit_is_named_and_not_passed_round():
    estate, rates = even_counts_with(900)
    plan = planned(estate.snapshot(), rates)
    assert (plan.moves, plan.busiest[0].limit) == ([], Asset("", "APP", "S0"))


def test_under_the_floor_it_is_the_plain_plan():
    estate, rates = even_counts_with(10, 10, 10)
    estate.streams["S3"].leader = "n4"
    assert planned(estate.snapshot(), rates).moves == planned(estate.snapshot()).moves != []


def test_a_server_in_maintenance_gets_no_hot_leader():
    estate, rates = even_counts_with(180, 180, 180)
    snapshot = estate.snapshot()
    servers = tuple(replace(server, maintenance=server.name == "n1") for server in snapshot.servers)
    moves = planned(replace(snapshot, servers=servers), rates).moves
    assert moves
    assert "n1" not in {move.target for move in moves}


def test_move_streams_spreads_the_replicas_of_hot_streams():
    estate, rates = even_counts_with(*[300] * 5)

    def moves(rates):
        snapshot = estate.snapshot()
        return plan_moves(snapshot, analyse(snapshot, Checks()), MoveGoal(even=True, rates=rates)).moves

    assert moves(None) == []
    for move in moves(rates):
        estate.relocate(estate.streams[move.group.asset.stream], move.source, move.destination)

    hot = [estate.streams[f"S{5 * number}"] for number in range(5)]
    assert set(Counter(name for stream in hot for name in stream.members).values()) == {3}
    assert set(estate.counts().values()) == {21}
    assert moves(rates) == moves(None) == []

import json
import random
import subprocess
from collections import Counter

import pytest
from msgspec.structs import replace

from bench.fleet import Fleet
from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.checks.assessment import assess
from nats_balance.config.checks import Checks
from nats_balance.planner.plan import make_plan
from nats_balance.report.commands import plan_commands
from nats_balance.report.plans import plan_json
from tests.support import solver
from tests.support.exporter import run_cli, run_here
from tests.support.mutation import ODD_NAMES
from tests.support.snapshots import after, random_snapshot

GIB = 2**30


def plan_of(snapshot, *drained):
    return make_plan(snapshot, analyse(snapshot, Checks()), drained)


def replicated(snapshot, kind):
    return [group for group in snapshot.groups if group.asset.kind == kind and len(group.replicas) > 1]


@pytest.mark.parametrize("block", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))])
def test_random_clusters_against_an_independent_solver(block):
    for seed in range(block * 50, block * 50 + 50):
        chance = random.Random(seed)
        before = random_snapshot(chance)
        names = [server.name for server in before.servers]
        drained = [chance.choice(names)] if seed % 3 == 0 else []

        plan = plan_of(before, *drained)
        result = after(before, plan.moves)

        assert all(
            move.target in move.group.members and move.target not in (move.group.leader, *drained)
            for move in plan.moves
        ), seed
        assert not [
            group for group in result.groups if len(group.replicas) > 1 and group.leader in drained
        ], seed
        for kind in ("stream", "consumer"):
            groups = replicated(before, kind)
            choices = [
                ([member for member in group.members if member not in drained], group.leader)
                for group in groups
            ]
            caps = []
            for stream in replicated(result, "stream") if kind == "consumer" else ():
                own = [index for index, group in enumerate(groups) if group.asset.parent == stream.asset]
                nowhere_else = sum(choices[index][0] == [stream.leader] for index in own)
                caps += [(own, stream.leader, max(len(own) // 2, nowhere_else))] if len(own) >= 3 else []
            squares = sum(
                load**2 for load in Counter(group.leader for group in replicated(result, kind)).values()
            )
            moves = sum(move.group.asset.kind == kind for move in plan.moves)
            assert (squares, moves) == solver.best_spread(names, choices, caps), (seed, kind)
            assert all(
                sum(replicated(result, kind)[index].leader == server for index in own) <= most
                for own, server, most in caps
            ), seed
        if not drained:
            assert not assess(result, analyse(result, Checks()), Checks()).findings("leader_colocation"), seed
        assert plan_of(result, *drained).moves == [], seed
        shuffled = replace(before, groups=tuple(chance.sample(before.groups, len(before.groups))))
        assert plan_json(plan_of(shuffled, *drained)) == plan_json(plan), seed


def piled_up(streams=11, name="S{}", account="APP"):
    fleet = Fleet.of(3)
    for number in range(streams):
        fleet.add_stream(
            name.format(number), [0, 1, 2], 0 if number < 6 else 1 if number < 10 else 2, account
        )
    return fleet


async def test_5_5_1_is_not_balanced_and_flickering_followers_do_not_matter(simulate):
    fleet = piled_up()
    fleet.accounts["APP"]["S0"].leader = "nats-1"
    for stream in fleet.streams():
        stream.lag = {member: 20 for member in stream.members if member != stream.leader}

    plan = plan_of(await (await simulate(fleet)).snapshot())

    assert [(load.before["stream"], load.after["stream"]) for load in plan.loads] == [(5, 4), (5, 4), (1, 3)]
    assert len(plan.moves) == 2


async def test_it_refuses_partial_data_and_a_degraded_cluster(simulate):
    simulation = await simulate(piled_up())
    simulation.fleet.accounts["APP"]["S3"].lag["nats-2"] = 5000
    with pytest.raises(UnanswerableError, match="not every group is healthy: APP/S3"):
        plan_of(await simulation.snapshot())
    result = await run_here("plan", "--json", simulation.urls["nats-0"])
    assert (result.code, result.out) == (3, "")
    assert "no data from nats-1 and nats-2" in result.err


@pytest.mark.slow
async def test_the_same_plan_from_every_process(simulate):
    simulation = await simulate(piled_up())
    for stream in simulation.fleet.streams():
        for number in range(5):
            stream.add_consumer(f"c{number}")
    outputs = [
        (await run_cli("plan", "--json", *simulation.urls.values(), env={"PYTHONHASHSEED": seed})).out
        for seed in "123"
    ]
    assert outputs[0] == outputs[1] == outputs[2]
    assert json.loads(outputs[0])["moves"][0].keys() == {
        "kind",
        "domain",
        "account",
        "stream",
        "consumer",
        "from",
        "to",
    }


async def test_commands_reach_the_nats_cli_word_for_word(simulate):
    fleet, names = Fleet.of(3), [name for name in ODD_NAMES if "\0" not in name]
    for name in names:
        fleet.add_stream(name, [0, 1], account="one\nreboot")
    fleet.add_stream("LAST", [0, 1], account="two")

    script = "\n".join(plan_commands(plan_of(await (await simulate(fleet)).snapshot(), "nats-0")))
    shell = subprocess.run(
        ["bash", "-euc", 'nats() { printf "%s\\0" "$@"; printf "\\1"; }\n' + script],
        capture_output=True,
        text=True,
        check=True,
    )

    meta, *calls = [call.split("\0")[:-1] for call in shell.stdout.split("\1")[:-1]]
    assert meta == ["server", "cluster", "step-down", "-f", "--host=nats-1"]
    assert [call[-1] for call in calls] == [*sorted(names), "LAST"]
    assert {tuple(call[:5]) for call in calls} == {
        ("stream", "cluster", "step-down", "-f", "--preferred=nats-1")
    }
    assert script.count("# With the credentials of account") == 2
    assert script.replace("\n", "").isprintable()


async def test_before_2_11_it_says_that_a_target_cannot_be_chosen(simulate):
    simulation = await simulate(piled_up())
    simulation.edit["nats-1"] = lambda page, reply: page == "jsz" and reply["api"].pop("level")
    script = "\n".join(plan_commands(plan_of(await simulation.snapshot())))
    assert "a target cannot be chosen" in script
    assert "--preferred" not in script


async def advice(simulate, fleet):
    plan = plan_of(await (await simulate(fleet)).snapshot())
    return [(move.group.asset.stream, move.source, move.destination) for move in plan.stream_moves], " ".join(
        plan.notes
    )


async def test_advice_respects_tags_zones_and_free_space(simulate):
    fleet = Fleet.of(6, zones="aaabbc")
    fleet.unique_tag = "az:"
    for number in range(4):
        fleet.add_stream(f"S{number}", [0, 3, 5], size=10 * GIB).tags = ["ssd"]
    for name in ("nats-0", "nats-2", "nats-3", "nats-4", "nats-5"):
        fleet.servers[name].tags.append("ssd")

    moves, notes = await advice(simulate, fleet)

    assert Counter(move[1:] for move in moves) == {("nats-0", "nats-2"): 1, ("nats-3", "nats-4"): 1}
    assert len({move[0] for move in moves}) == 2
    assert "No move helps: nats-5" in notes
    fleet.servers["nats-2"].limit = 10 * GIB
    assert "nats-2" not in {move[2] for move in (await advice(simulate, fleet))[0]}


async def test_advice_says_why_no_move_helps(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("HUGE", [0], size=50 * GIB)
    moves, notes = await advice(simulate, fleet)
    assert (moves, "No move helps: nats-0" in notes, "APP/HUGE alone" in notes) == ([], True, True)

    fleet.accounts["APP"]["HUGE"].members += ["nats-1", "nats-2"]
    fleet.servers["nats-0"].limit = 52 * GIB
    moves, notes = await advice(simulate, fleet)
    assert (moves, "servers allow none" in notes) == ([], True)


async def test_following_the_advice_clears_replica_imbalance_with_the_smallest_streams(simulate):
    fleet = Fleet.of(5)
    for number in range(20):
        fleet.add_stream(f"S{number}", [0, 2, 4], size=number)

    moves, _ = await advice(simulate, fleet)

    assert {move[0] for move in moves} == {f"S{number}" for number in range(len(moves))}
    for name, source, destination in moves:
        stream = fleet.accounts["APP"][name]
        stream.members[stream.members.index(source)] = stream.leader = destination
    assert (await (await simulate(fleet)).watch().poll()).status("replica_imbalance") == "ok"

"""Plans that move data, replayed by an independent model of the server and compared with an exact solver."""

import random

import pytest

from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.config.checks import Checks
from nats_balance.model.snapshot import ServerName
from nats_balance.planner.move_plan import MoveGoal, plan_moves
from tests.support.estate import MIB, Estate, Machine, random_estate
from tests.support.fake_system import FakeSystem
from tests.support.solver import can_be_emptied


def planned(estate, *emptied, even=False):
    snapshot = estate.snapshot()
    goal = MoveGoal(frozenset(ServerName("", name) for name in emptied), even)
    return plan_moves(snapshot, analyse(snapshot, Checks()), goal)


def refusal(estate, *emptied, **goal):
    with pytest.raises(UnanswerableError) as raised:
        planned(estate, *emptied, **goal)
    return " ".join([str(raised.value), *raised.value.details])


def replay(estate, plan, emptied=()):
    for move in plan.moves:
        stream, machine = estate.streams[move.group.asset.stream], estate.machines[move.destination]
        candidates = estate.candidates(stream, move.source, move.tags)
        assert move.source in stream.members
        assert candidates[0] == move.destination
        assert set(candidates) <= set(move.candidates)
        for name in candidates:
            assert estate.used(name) + stream.bytes < 0.9 * estate.machines[name].limit
        assert not set(candidates) & set(emptied)
        estate.relocate(stream, move.source, move.destination)
        assert estate.reserved(move.destination) <= machine.limit
        assert machine.api_level >= stream.api_level
        assert estate.raft_groups(move.destination) <= (estate.max_ha_assets or 10**6)
        if estate.unique_tag:
            assert len(set(map(estate.zone, stream.members))) == stream.replicas
    assert {shift.server.name: shift.after.streams for shift in plan.shifts} == estate.counts()


@pytest.mark.parametrize("tagged", [True, False])
def test_balancing_breaks_no_rule_and_leaves_nothing_to_plan(tagged):
    moves = 0
    for seed in range(30):
        estate = random_estate(random.Random(seed), 20, tagged)
        before = sum(number**2 for number in estate.counts().values())
        plan = planned(estate, even=True)
        replay(estate, plan)
        assert sum(number**2 for number in estate.counts().values()) <= before, seed
        assert planned(estate, even=True).moves == [], seed
        moves += len(plan.moves)
    assert moves > 100


@pytest.mark.slow
@pytest.mark.parametrize("tagged", [True, False])
def test_an_evacuation_breaks_no_rule_and_a_solver_agrees_on_whether_it_is_possible(tagged):
    answers = []
    for seed in range(150):
        chance = random.Random(seed)
        estate = random_estate(chance, chance.randint(3, 8), tagged)
        emptied = chance.sample(list(estate.machines), chance.choice((1, 1, 2)))
        is_possible = can_be_emptied(estate, emptied)
        try:
            plan = planned(estate, *emptied)
        except UnanswerableError:
            # Without tags the server picks, and may pick where there is no room.
            assert not is_possible or (not tagged and "the server may pick" in refusal(estate, *emptied)), (
                seed
            )
            answers.append(False)
        else:
            assert is_possible, seed
            replay(estate, plan, emptied)
            assert not any(map(estate.on, emptied))
            answers.append(True)
    assert min(answers.count(True), answers.count(False)) >= 20


@pytest.mark.parametrize("tagged", [True, False])
def test_a_new_server_gets_its_share_of_streams_and_bytes_with_little_copying(tagged):
    estate, chance = Estate.of(4, tagged), random.Random(1)
    for number in range(80):
        estate.add(f"S{number}", "n0", "n1", "n2", bytes=int(chance.expovariate(1 / (4 * MIB))))
    share = estate.used("n0") * 3 / 4

    plan = planned(estate, even=True)
    replay(estate, plan)

    assert set(estate.counts().values()) == {60}
    assert [estate.used(name) for name in estate.machines] == [pytest.approx(share, rel=0.05)] * 4
    assert plan.bytes <= 1.1 * share
    assert not any("will still store" in note for note in plan.notes)


def test_a_plan_says_which_server_will_stay_the_fullest():
    estate = Estate({name: Machine(limit=10_000 * MIB) for name in ("n0", "n1", "n2")})
    for name in estate.machines:
        estate.add(f"ON_{name}", name, bytes=5000 * MIB if name == "n1" else MIB)

    plan = planned(estate, even=True)

    assert plan.moves == []
    assert any(note.startswith("n1 will still store far more") for note in plan.notes)


def test_a_refusal_names_each_stream_and_what_would_help():
    estate = Estate.of(4)
    estate.machines["n0"].tags.append("ssd")
    estate.add("FITS", "n0")
    estate.add("PINNED", "n0", tags=("ssd",))
    estate.add("WIDE", "n0", "n1", "n2", "n3")
    said = refusal(estate, "n0")
    assert "APP/PINNED cannot leave n0: each of n1, n2 and n3 does not match the tags ssd" in said
    assert "APP/WIDE cannot leave n0: every server of its cluster holds a replica already" in said
    assert "FITS" not in said


def test_no_move_may_reach_a_server_that_is_being_emptied():
    estate = Estate.of(4, tagged=False)
    estate.add("S", "n0")
    assert "Tag n1 !jetstream" in refusal(estate, "n0", "n1")
    estate.machines["n1"].tags.append("!jetstream")
    assert len(planned(estate, "n0", "n1").moves) == 1


def test_a_move_is_refused_where_the_last_candidate_may_be_at_its_limit_and_another_cluster_has_room():
    estate = Estate.of(2, tagged=False)
    estate.add("S", "n0", max_bytes=995 * MIB)
    assert len(planned(estate, "n0").moves) == 1
    estate.machines["w0"] = Machine(cluster="west")
    assert "move it to cluster west" in refusal(estate, "n0")
    estate.machines["n1"].tags.append("east")
    assert planned(estate, "n0").moves[0].tags == ("east",)


def test_old_servers_are_refused():
    assert "2.10.11" in refusal(Estate.of(4, version="2.10.7"), even=True)


@pytest.mark.parametrize(("limit", "without_room"), [(1000, []), (15, ["BIG"])])
def test_what_if_says_whether_the_rest_have_room(limit, without_room):
    estate = Estate.of(4)
    estate.machines["n3"].limit = limit * MIB
    estate.add("BIG", "n0", "n1", "n2", bytes=20 * MIB)
    estate.add("SMALL", "n0", "n1", "n2")
    result = FakeSystem(estate).ask("what-if", "--lose-server", "n1", "--json")
    assert (result.code, result.json["has_room"]) == (0, not without_room)
    assert [row["stream"] for row in result.json["without_room"]] == without_room


def test_can_remove():
    estate = Estate.of(5)
    estate.add("S", "n0", "n1", "n2", bytes=50 * MIB)
    system = FakeSystem(estate)

    def code(name):
        return (system.ask("can-remove", "--server", name)).code

    assert [code(name) for name in ("n0", "n3", "n9")] == [1, 0, 3]
    system.begin("S", "n0", "n3")
    assert code("n3") == 1
    estate.machines["n4"].up = False
    assert code("n4") == 3
    estate.streams.clear()
    estate.machines["n2"].up = False
    assert (FakeSystem(estate).ask("can-remove", "--server", "n3")).code == 1


@pytest.mark.parametrize("tagged", [True, False])
def test_new_servers_are_filled_without_copying_a_stream_twice(tagged):
    moves = detours = 0
    for seed in range(12):
        estate, chance = Estate.of(7, tagged), random.Random(seed)
        for number in range(40):
            members = chance.sample(list(estate.machines)[:5], 3)
            estate.add(f"S{number}", *members, bytes=int(chance.expovariate(1 / (8 * MIB))))
        plan = planned(estate, even=True)
        reached = {(move.group.asset, move.destination) for move in plan.moves}
        moves += len(plan.moves)
        detours += sum((move.group.asset, move.source) in reached for move in plan.moves)
        replay(estate, plan)
        assert planned(estate, even=True).moves == [], seed
    assert (moves > 400, detours) == (True, 0)


def too_small_a_candidate(**stream):
    """NATS should prefer n3, and may pick n4."""
    estate = Estate.of(5, tagged=False)
    estate.add("S", "n0", "n1", "n2", bytes=100 * MIB, **stream)
    estate.add("OTHER", "n1", "n2", "n4", bytes=800 * MIB)
    estate.machines["n4"].limit = 850 * MIB
    return estate


@pytest.mark.parametrize(
    "stream", [{}, {"max_bytes": 200 * MIB}], ids=["plain", "by a figure that is 10 s old"]
)
def test_a_move_is_refused_or_steered_where_any_candidate_is_unfit(stream):
    estate = too_small_a_candidate(**stream)
    assert "the server may pick n4, which has no room for 100.0 MiB" in refusal(estate, "n0")

    estate.machines["n3"].tags.append("large")
    (move,) = planned(estate, "n0").moves
    assert (move.tags, move.candidates) == (("large",), ("n3",))


def test_from_2_15_a_candidate_must_have_room_for_all_consumers_to_keep_a_stream_in_its_cluster():
    estate = Estate.of(4, tagged=False, version="2.14.0", max_ha_assets=4)
    estate.machines |= {f"w{number}": Machine(cluster="west") for number in range(3)}
    estate.add("S", "n0", "n1", "n2", consumers={name: ["n1", "n2"] for name in "abc"})
    assert len(planned(estate, "n0").moves) == 1
    estate.version = "2.15.0"
    assert "move it to cluster west" in refusal(estate, "n0")

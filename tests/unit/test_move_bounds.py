"""What bounds the moves of `apply`, and what it skips or waits for, on servers in memory."""

import pytest

from tests.support.estate import MIB, Estate, Machine
from tests.support.fake_system import FakeSystem, once_moving, three_and_a_spare


def steps(rows):
    return [(row["stream"], row["from"], row["to"]) for row in rows if row["action"] == "move"]


@pytest.mark.parametrize("goal", [("--evacuate", "n0"), ("--move-streams",)])
def test_a_refusal_skips_that_stream(goal):
    system = three_and_a_spare(8)
    first = system.ask("plan", "--json", *goal).json["stream_moves"]
    system.refusals = {first[0]["stream"]: "its origin takes larger messages"}

    result = system.apply("--json", *goal)

    assert (result.code, len(system.moves)) == (1, len(first) - ("--evacuate" in goal)), result
    assert steps(result.json["done"]) == system.moves
    (skipped,) = (row for row in result.json["skipped"] if row["action"] == "move")
    assert (skipped["stream"], "takes larger messages" in skipped["reason"]) == (first[0]["stream"], True)


def test_a_stream_that_is_larger_than_the_budget_is_skipped():
    system = three_and_a_spare(3)
    system.estate.add("HUGE", "n0", "n1", "n2", bytes=50 * MIB)
    result = system.apply("--evacuate", "n0", "--max-bytes", "20MiB")
    assert (result.code, [name for name, _, _ in system.moves]) == (1, ["S0", "S1", "S2"])
    assert "Skipping APP/HUGE: its 50.0 MiB are more than --max-bytes" in result.out


def test_smaller_streams_use_the_rest_of_the_budget():
    system = three_and_a_spare(2, size=8 * MIB)
    system.estate.add("SMALL", "n0", "n1", "n2")
    result = system.apply("--json", "--evacuate", "n0", "--max-bytes", "10MiB")
    assert (result.code, [name for name, _, _ in system.moves]) == (1, ["S0", "SMALL"])
    assert steps(result.json["skipped"]) == [("S1", "n0", "n3")]


def test_a_run_makes_no_more_moves_than_were_agreed_to():
    system = three_and_a_spare()
    once_moving(system, lambda: "NEW" in system.estate.streams or system.estate.add("NEW", "n0"))

    first = system.apply("--evacuate", "n0")
    assert (first.code, len(system.moves)) == (1, 1)
    assert "What was agreed to ends the run" in first.out
    assert (system.apply("--evacuate", "n0").code, system.moves[-1][0]) == (0, "NEW")


@pytest.mark.parametrize(("size", "code"), [(2 * MIB, 0), (40 * MIB, 1)])
def test_another_stream_may_take_the_place_of_an_agreed_one_if_it_is_no_larger(size, code):
    system = three_and_a_spare(2)

    def exchange():
        if system.estate.streams.pop("S1", None):
            system.estate.add("NEW", "n0", "n1", "n2", bytes=size)

    once_moving(system, exchange)
    assert (system.apply("--evacuate", "n0").code, len(system.moves)) == (code, 2 - code)


@pytest.mark.parametrize("has_another_cluster", [True, False])
def test_the_meta_leader_first_hears_of_new_room_where_a_stream_could_leave_its_cluster(has_another_cluster):
    estate = Estate.of(3, tagged=False)
    estate.machines["n2"].tags = ["!jetstream"]
    if has_another_cluster:
        estate.machines["w0"] = Machine(cluster="west")
    # The counts are even, so the plan exchanges a large stream for a small one.
    for name, server, size in (("A", "n0", 4), ("B", "n0", 4), ("C", "n1", 1), ("D", "n1", 1)):
        estate.add(name, server, bytes=size * MIB, max_bytes=5 * MIB)
    system, asked_at = FakeSystem(estate), []
    system.picks = lambda candidates: asked_at.append(system.clock.now()) or candidates[0]

    assert system.apply("--move-streams", "--pace", "0").code == 0

    first, second = asked_at
    assert (second - first > 10) == has_another_cluster


@pytest.mark.parametrize("reload_at_poll", range(1, 8))
def test_no_move_is_asked_for_in_the_second_that_new_tags_take_to_reach_the_meta_leader(reload_at_poll):
    system, reloaded_at, ages = three_and_a_spare(2, size=MIB), [], []

    def reload():
        if system.polls == reload_at_poll:
            system.estate.machines["n3"].tags.append("disk:fast")
            reloaded_at.append(system.clock.now())

    def picks(candidates):
        ages.extend(system.clock.now() - moment for moment in reloaded_at)
        return candidates[0]

    system.before_poll, system.picks = reload, picks
    assert (system.apply("--evacuate", "n0", "--pace", "0").code, len(system.moves)) == (0, 2)
    assert min(ages) > 1


def test_an_agreed_stream_moves_although_it_has_grown():
    system = three_and_a_spare(2)
    once_moving(system, lambda: setattr(system.estate.streams["S1"], "bytes", 9 * MIB))
    assert (system.apply("--evacuate", "n0").code, len(system.moves)) == (0, 2)

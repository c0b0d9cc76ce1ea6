"""The stream moves of `apply`, on servers in memory, read by the real reader."""

import pytest

from nats_balance.executor.tasks import State, Task
from tests.support.estate import MIB, Estate, Machine
from tests.support.fake_system import OWNER, FakeSystem, once_moving, three_and_a_spare

IMPATIENT = {"NATS_BALANCE_CHECKS_MOVE_STUCK_AFTER": "10s"}


def test_an_evacuation_moves_one_at_a_time_and_hands_over_the_meta_group():
    system = three_and_a_spare(3)
    result = system.apply("--evacuate", "n0")

    assert result.code == 0, result
    assert (system.estate.counts()["n0"], system.most_at_once) == (0, 1)
    assert system.estate.meta_leader != "n0"
    assert not any(stream.arriving for stream in system.estate.streams.values())
    assert "Done: 3 stream moves, copying 12.0 MiB" in result.out
    assert "add !jetstream to its server_tags" in result.out
    assert (system.ask("can-remove", "--server", "n0")).code == 0


def test_a_long_move_shows_the_bytes_and_the_time_that_are_left():
    system = three_and_a_spare(size=100 * MIB)
    result = system.apply("--evacuate", "n0")
    # A poll every quarter of a second copies 1 MiB.
    assert "40.0 MiB of 100.0 MiB copied, about 15 s left" in result.out


def test_parallel_moves_never_share_a_stream():
    system = three_and_a_spare(4, size=20 * MIB, spares=2)
    result = system.apply("--evacuate", "n0,n1", "--parallel", "3")
    assert (result.code, system.most_at_once, len(system.moves)) == (0, 3, 8)


@pytest.mark.parametrize(
    ("arguments", "code", "moves"),
    [
        (("--move-streams", "--max-moves", "2"), 0, 2),
        (("--move-streams", "--max-bytes", "9MiB"), 0, 2),
        (("--move-streams", "--max-bytes", "3MiB"), 1, 0),
        (("--evacuate", "n0", "--max-moves", "2"), 1, 2),
        (("--evacuate", "n0", "--max-moves", "8"), 0, 8),
        (("--max-moves", "2"), 3, 0),
        (("--move-streams", "--max-bytes", "lots"), 3, 0),
        (("--move-streams", "--drain", "n9"), 3, 0),
        (("--evacuate", ""), 3, 0),
    ],
)
def test_budgets_and_bad_flags(arguments, code, moves):
    system = three_and_a_spare(8)
    result = system.apply(*arguments)
    assert (result.code, len(system.moves)) == (code, moves), result


def test_it_plans_again_when_the_server_picks_another_destination():
    system = three_and_a_spare(4, spares=2, tagged=False)
    system.picks = lambda candidates: candidates[-1]
    result = system.apply("--evacuate", "n0")
    assert (result.code, system.estate.counts()["n0"]) == (0, 0)
    assert "The server picked another destination" in result.out


def test_a_server_that_never_picks_as_predicted_does_not_keep_it_going():
    estate = Estate.of(4, tagged=False)
    for number in range(9):
        estate.add(f"S{number}", f"n{number % 3}")
    system = FakeSystem(estate)
    system.picks = lambda candidates: candidates[-1]
    result = system.apply("--move-streams")
    assert len(system.moves) == len({name for name, _, _ in system.moves})
    assert "n3" not in {destination for _, _, destination in system.moves}
    assert result.code == 1, result


def test_a_request_without_an_answer_is_followed_and_not_repeated():
    system = three_and_a_spare()
    system.answers = False
    assert (system.apply("--evacuate", "n0")).code == 0
    assert len(system.moves) == 1


@pytest.mark.parametrize(
    ("after", "version", "tags", "ending"),
    [
        (1, "2.12.0", (), "cancelled. It is complete on n0, n1 and n2"),
        (1, "2.15.0", ("!slow",), "cancelled"),
        (1, "2.12.0", ("!slow",), "that would erase its placement. Start n3 again"),
        (3, "2.15.0", (), "n0 has dropped its copy of APP/S0. Start n3 again"),
    ],
)
def test_a_move_to_a_dead_server_is_cancelled_only_where_that_is_harmless(after, version, tags, ending):
    system = three_and_a_spare(2, version=version)
    system.estate.streams["S0"].tags = tags
    once_moving(system, lambda: setattr(system.estate.machines["n3"], "up", False), after)

    result = system.apply("--evacuate", "n0")

    assert (result.code, len(system.moves)) == (1, 1)
    assert system.cancelled == (["S0"] if ending.startswith("cancelled") else [])
    assert ending in result.out
    assert "not begun are those of APP/S1" in result.out


def test_a_move_whose_consumer_has_gone_ahead_is_not_cancelled():
    estate = Estate.of(3)
    stream = estate.add("S", "n0", bytes=9 * MIB, consumers={"c": ["n0"]})
    system = FakeSystem(estate)

    def strand_it():
        stream.consumers["c"] = [stream.arriving]
        estate.machines[stream.arriving].up = False

    once_moving(system, strand_it)
    result = system.apply("--evacuate", "n0")
    assert (result.code, system.cancelled) == (1, [])
    assert "APP/S/c is no longer on n0" in result.out


def test_a_move_is_not_cancelled_once_the_new_server_has_led():
    system = FakeSystem(Estate.of(3))
    stream = system.estate.add("S", "n0", bytes=9 * MIB)

    def hand_over_and_die():
        stream.leader = stream.arriving
        system.estate.machines[stream.arriving].up = False

    once_moving(system, hand_over_and_die)
    result = system.apply("--evacuate", "n0")
    assert (result.code, system.cancelled) == (1, [])
    assert "APP/S is no longer led by one of its old servers" in result.out


def test_when_another_server_stops_the_move_is_left_to_finish():
    system = three_and_a_spare(2)
    system.drops_early = False
    once_moving(system, lambda: setattr(system.estate.machines["n1"], "up", False))
    result = system.apply("--evacuate", "n0")
    assert (result.code, len(system.moves), system.cancelled) == (1, 1, [])
    assert "the cluster got worse: n1" in result.out


@pytest.mark.parametrize(("drops_early", "cancelled"), [(False, ["S0"]), (True, [])])
def test_a_move_that_stalls(drops_early, cancelled):
    system = three_and_a_spare()
    system.bytes_per_poll, system.drops_early = 0, drops_early
    result = system.apply("--evacuate", "n0", env=IMPATIENT)
    assert (result.code, system.cancelled) == (1, cancelled)
    assert "has made no progress for 10 s" in result.out


def test_a_consumer_that_was_set_back_is_not_called_done():
    system = three_and_a_spare(0)
    stream = system.estate.add("S", "n0", "n1", "n2", consumers={"c": ["n0"]})
    once_moving(system, lambda: setattr(stream, "delivered", 0))
    result = system.apply("--evacuate", "n0", env=IMPATIENT)
    assert result.code == 1
    assert "APP/S/c had reached sequence 100, and is now before it" in result.out


def test_a_move_into_another_cluster_is_cancelled():
    system = three_and_a_spare()
    system.estate.machines["w0"] = Machine(cluster="west")
    system.drops_early, system.picks = False, lambda _: "w0"
    result = system.apply("--evacuate", "n0")
    assert (result.code, system.cancelled) == (1, ["S0"])
    assert "to w0, in another cluster" in result.out


def test_it_waits_for_a_move_that_it_finds():
    system = three_and_a_spare(2, size=20 * MIB)
    system.begin("S0", "n0", "n3")
    assert (system.ask("plan")).code == 3
    result = system.apply("--evacuate", "n0")
    assert (result.code, system.most_at_once, system.moves) == (0, 1, [("S1", "n0", "n3")])


def test_it_neither_cancels_nor_joins_a_stalled_move_that_it_finds():
    system = three_and_a_spare(2)
    system.bytes_per_poll, system.drops_early = 0, False
    system.begin("S0", "n1", "n3")
    result = system.apply("--evacuate", "n0", env=IMPATIENT)
    assert (result.code, system.moves, system.cancelled) == (3, [], [])


def test_it_stops_when_someone_else_begins_a_long_move():
    system = three_and_a_spare(2)
    other = system.estate.add("OTHER", "n1", bytes=500 * MIB)
    once_moving(system, lambda: other.arriving or system.begin("OTHER", "n1", "n2"))
    result = system.apply("--evacuate", "n0")
    assert (result.code, len(system.moves)) == (1, 1)
    assert "a move is under way for APP/OTHER" in result.out


@pytest.mark.parametrize(("stalled_seconds", "code"), [(31, 0), (3600, 3)])
def test_a_move_of_an_earlier_run_may_pause_for_30_s(stalled_seconds, code):
    system = three_and_a_spare(size=20 * MIB)
    system.begin("S0", "n0", "n3")
    system.estate.relocate(system.estate.streams["S0"], "n0", "n3")
    began, system.bytes_per_poll = system.clock.now(), 0

    def go_on_after_the_pause():
        system.bytes_per_poll = MIB if system.clock.now() - began > stalled_seconds else 0

    system.before_poll = go_on_after_the_pause
    result = system.apply("--evacuate", "n0")

    assert (result.code, system.moves) == (code, []), result
    assert result.out.count("A copy of APP/S0 has stalled. Giving it 45 s.") == 1
    assert system.clock.now() - began < 120


def test_the_owner_moves_what_the_system_user_may_not():
    system = three_and_a_spare(4)
    system.allowed = {"app": lambda account: account == "APP"}
    assert (system.apply("--evacuate", "n1", *OWNER)).code == 0


@pytest.mark.parametrize(
    ("arguments", "code", "moved"),
    [
        (("--evacuate", "n0"), 3, False),
        (("--move-streams",), 0, True),
        (("--move-streams", "--strict"), 1, True),
    ],
)
def test_an_account_without_credentials(arguments, code, moved):
    system = three_and_a_spare(4)
    for number in range(4):
        system.estate.add(f"B{number}", "n0", "n1", "n2", account="BANK")
    system.allowed = {"app": lambda account: account == "APP"}

    result = system.apply(*arguments, *OWNER, target="127.0.0.1:1")

    assert (result.code, bool(system.moves)) == (code, moved), result
    assert "the streams of BANK" in result.out + result.err
    assert all(name.startswith("S") for name, _, _ in system.moves)


def test_credentials_that_lead_to_another_system_move_nothing():
    system = three_and_a_spare(4)
    system.stranger = "NSTRANGER"
    result = system.apply("--move-streams")
    assert (result.code, system.moves) == (3, [])
    assert "leads to a server that is not among those polled" in result.err


def test_a_task_cannot_skip_its_confirmation():
    task = type("Any", (Task,), {"title": "", "way": None, "start": None})(None)
    task.become(State.REQUESTED)
    task.become(State.COPYING)
    with pytest.raises(AssertionError):
        task.become(State.DONE)

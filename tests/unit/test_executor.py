"""`apply` on servers in memory, read by the real reader."""

import pytest

from nats_balance.executor.tasks import State, Task
from tests.support.estate import MIB, Estate, Machine
from tests.support.fake_system import TARGET, FakeSystem

IMPATIENT = {"NATS_BALANCE_CHECKS_MOVE_STUCK_AFTER": "10s"}
OWNER = ("--account", "APP=nats://app:app@127.0.0.1:1")


def three_and_a_spare(streams=1, size=4 * MIB, spares=1, **settings):
    estate = Estate.of(3 + spares, **settings)
    for number in range(streams):
        estate.add(f"S{number}", "n0", "n1", "n2", bytes=size)
    return FakeSystem(estate)


def once_moving(system, action, after=1):
    """Runs at every poll, from that many after the first request."""
    polls = []

    def before_poll():
        polls.extend(system.moves[:1])
        if len(polls) >= after:
            action()

    system.before_poll = before_poll


def test_without_a_flag_only_leaders_move():
    system = three_and_a_spare(6)
    result = system.apply(*OWNER)
    assert (result.code, system.moves, len(system.step_downs)) == (0, [], 4)
    assert "Done: 4 step-downs" in result.out


@pytest.mark.parametrize(("target_stops", "code", "step_downs"), [(False, 0, 2), (True, 1, 1)])
def test_a_step_down_that_missed_is_repeated_only_while_all_is_healthy(target_stops, code, step_downs):
    system = three_and_a_spare(2, spares=0)

    def elect_the_other_follower(preferred):
        system.estate.machines[preferred].up = not target_stops
        system.elects = lambda preferred: preferred
        return "n2" if preferred == "n1" else "n1"

    system.elects = elect_the_other_follower
    result = system.apply(*OWNER)

    assert (result.code, len(system.step_downs)) == (code, step_downs), result
    assert ("the cluster got worse" in result.out) == target_stops


@pytest.mark.parametrize("group", ["stream", "meta"])
@pytest.mark.parametrize(("error", "code"), [(10008, 0), (10009, 0), (10041, 0), (10003, 1)])
def test_a_step_down_that_meets_an_election_is_tried_again_and_a_refused_one_is_not(group, error, code):
    system = three_and_a_spare(int(group == "stream"), spares=0)
    system.estate.meta_leader = "n0" if group == "meta" else "n1"
    system.step_down_errors = [error]

    result = system.apply(*OWNER, "--account", f"SYS={TARGET}", "--drain", "n0")

    leaders = {system.estate.meta_leader, *(stream.leader for stream in system.estate.streams.values())}
    was_refused = code == 1
    assert (result.code, "n0" in leaders, "was refused" in result.out) == (code, was_refused, was_refused)


@pytest.mark.parametrize("error", [10014, 10059])
def test_a_group_that_is_deleted_just_before_its_step_down_does_not_stop_the_run(error):
    system = three_and_a_spare(6, spares=0)
    system.step_down_errors = [error]
    result = system.apply(*OWNER)
    assert (result.code, len(system.step_downs), "deleted or rebuilt" in result.out) == (0, 3, True)


@pytest.mark.parametrize(("lands_again", "code"), [(True, 0), (False, 1)])
def test_a_leader_that_nats_moves_on_after_it_landed_is_brought_back(lands_again, code):
    system = three_and_a_spare(2, spares=0)

    def move_it_on_once():
        moved = [stream for stream in system.estate.streams.values() if stream.leader != "n0"]
        if moved:
            moved[0].leader, system.before_poll = "n0", lambda: None
            system.elects = lambda preferred: preferred if lands_again else "n0"

    system.before_poll = move_it_on_once
    result = system.apply(*OWNER, "--pace", "0")

    leaders = {stream.leader for stream in system.estate.streams.values()}
    assert (result.code, len(leaders)) == (code, 2 if lands_again else 1), result
    assert ("1 of 1 did not land" in result.out) != lands_again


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


def test_an_agreed_stream_moves_although_it_has_grown():
    system = three_and_a_spare(2)
    once_moving(system, lambda: setattr(system.estate.streams["S1"], "bytes", 9 * MIB))
    assert (system.apply("--evacuate", "n0").code, len(system.moves)) == (0, 2)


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

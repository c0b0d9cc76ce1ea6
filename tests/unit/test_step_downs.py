"""The step-downs of `apply`, on servers in memory."""

import pytest

from tests.support.fake_system import OWNER, TARGET, three_and_a_spare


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

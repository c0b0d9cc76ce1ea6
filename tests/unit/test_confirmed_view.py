"""No gate says yes, and `apply` takes no step, while a doubt is open."""

import itertools

import pytest

from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset, ServerName
from nats_balance.reader.reader import Reader
from tests.support.estate import Estate
from tests.support.exporter import configure
from tests.support.fake_system import TARGET, FakeSystem

HUNDRED_MESSAGES, TEN_MESSAGES = 100_000, 10_000


def system_of(streams=1):
    estate = Estate.of(4)
    for number in range(streams):
        estate.add(f"S{number}", "n0", "n1", "n2", bytes=HUNDRED_MESSAGES)
    return FakeSystem(estate)


def reader_of(system):
    return Reader(configure(targets=[TARGET]), system.clock, system.connector)


def damage_wanders(system):
    """Each poll shows another copy as damaged, so no doubt ever ends or lasts."""
    copies = itertools.cycle(itertools.product(("n1", "n2"), system.estate.streams.values()))

    def move_the_damage():
        for stream in system.estate.streams.values():
            stream.damaged = {}
        server, stream = next(copies)
        stream.damaged = {server: TEN_MESSAGES}

    system.before_poll = move_the_damage


@pytest.mark.parametrize("from_poll", [2, 3, 4, 5])
def test_waiting_for_a_restart_does_not_say_yes_over_damage_that_it_has_read(from_poll):
    system = system_of()
    stream = system.estate.streams["S0"]
    system.before_poll = lambda: system.polls >= from_poll and stream.damaged.update(n1=TEN_MESSAGES)

    result = system.ask("can-restart", "--server", "n2", "--wait", "20s")

    assert (result.code, system.polls > from_poll) == (1, True), result


def test_waiting_for_a_restart_says_yes_soon_on_a_busy_healthy_cluster():
    system = system_of()
    stream, began = system.estate.streams["S0"], system.clock.now()
    system.before_poll = lambda: setattr(stream, "bytes", stream.bytes + TEN_MESSAGES)
    assert system.ask("can-restart", "--server", "n2", "--wait", "10m").code == 0
    assert system.clock.now() - began < 10


@pytest.mark.parametrize("damaged", ["S0", "S1", "S2"])
def test_damage_between_two_moves_stops_apply_before_the_second(damaged):
    system = system_of(3)
    polls_since_the_first_ended = []

    def damage_it_at_the_poll_before_the_second_move():
        if len(system.moves) == 1 and not any(stream.arriving for stream in system.estate.streams.values()):
            polls_since_the_first_ended.append(system.clock.now())
        # The pace between two moves is the first pause of more than a minute.
        if any(later - earlier > 60 for earlier, later in itertools.pairwise(polls_since_the_first_ended)):
            system.estate.streams[damaged].damaged["n1"] = TEN_MESSAGES

    system.before_poll = damage_it_at_the_poll_before_the_second_move
    result = system.apply("--evacuate", "n0", "--pace", "2m")

    assert (result.code, len(system.moves)) == (1, 1), result
    assert (
        f"Stopped after 1 of 3: the cluster got worse: not every group is healthy: APP/{damaged}"
        in result.out
    )


async def test_a_reading_that_runs_out_of_time_is_not_confirmed_and_calls_no_stream_complete():
    system = system_of(2)
    async with reader_of(system) as reader:
        assert (await reader.read_confirmed()).is_confirmed
        damage_wanders(system)
        state = await reader.read_confirmed()

    (in_doubt,) = [name for name, stream in system.estate.streams.items() if stream.damaged]
    assert not state.is_confirmed
    assert state.why_incomplete(Asset("", "APP", in_doubt))


@pytest.mark.parametrize(
    "command",
    [
        ("check", "--fail-on", "critical"),
        ("can-restart", "--server", "n0"),
        ("can-restart", "--server", "n0", "--wait", "1m"),
        ("plan",),
        ("apply", "--yes", "--evacuate", "n0"),
    ],
)
def test_no_command_passes_on_a_reading_that_ran_out_of_time(command):
    system = system_of(2)
    damage_wanders(system)
    result = system.ask(*command, env={"NATS_BALANCE_CHECKS_MOVE_STUCK_AFTER": "10s"})
    assert (result.code, system.moves, system.step_downs) == (3, [], []), result


def test_one_apply_reads_through_one_connection():
    system = system_of(3)
    assert (
        system.apply("--evacuate", "n0", "--drain", "n1", "--account", "APP=nats://app:app@127.0.0.1:1").code
        == 0
    )
    assert system.connector.sources_opened == 1


async def test_the_guard_lets_a_server_that_is_worked_on_restart_and_no_other():
    system = system_of()
    worked_on, machines = [ServerName("", "n1")], system.estate.machines
    async with reader_of(system) as reader:
        await reader.read_confirmed()
        guard = HealthGuard(reader)
        machines["n1"].up = False
        await guard.until_healthy(worked_on)
        machines["n1"].up, machines["n1"].starts = True, 1
        await guard.watch(worked_on, confirmed=True)
        assert (await guard.until_healthy()).is_confirmed

        machines["n2"].starts = 1
        with pytest.raises(StopError, match="n2 has stopped, restarted or left"):
            await guard.until_healthy(worked_on)

"""`apply --unattended` and the lock, on servers in memory."""

import pytest

from nats_balance.reader.lock import FOR_CHANGES
from tests.support.estate import MIB, Estate
from tests.support.fake_system import OWNER, FakeSystem


def piled_up(streams=12):
    estate = Estate.of(3)
    for number in range(streams):
        estate.add(f"S{number}", "n0", "n1", "n2")
    return FakeSystem(estate)


def unattended(system, *arguments, env=None):
    return system.ask("apply", "--unattended", "--json", *OWNER, *arguments, env=env)


def test_it_balances_without_asking_and_lists_what_it_did():
    system = piled_up()
    result = unattended(system)

    assert (result.code, result.json["skipped"], result.json["stopped"]) == (0, [], None)
    moved = {name: held.leader for name, held in system.estate.streams.items() if held.leader != "n0"}
    assert {row["stream"]: row["to"] for row in result.json["done"] if row["from"] == "n0"} == moved
    assert (len(moved), unattended(system).json["done"]) == (8, [])


@pytest.mark.parametrize(
    ("streams", "env"), [(6, {}), (12, {"NATS_BALANCE_CHECKS_LEADER_IMBALANCE_ENABLED": "false"})]
)
def test_it_leaves_uneven_leaders_alone_while_no_check_warns(streams, env):
    system = piled_up(streams)
    result = unattended(system, env=env)
    assert (result.code, system.step_downs, "nothing to do" in result.err) == (0, [], True)
    assert system.ask("plan", "--json", env=env).json["moves"]


def test_consumers_that_are_a_little_uneven_stay_while_only_the_streams_warn():
    system = piled_up()
    for name in ("A", "B", "C"):
        system.estate.add(name, "n1", "n0", "n2", consumers={"c": ["n2", "n0", "n1"]})
    assert any(row["consumer"] for row in system.ask("plan", "--json").json["moves"])

    result = unattended(system)

    assert (result.code, {row["consumer"] for row in result.json["done"]}) == (0, {None}), result


@pytest.mark.parametrize("flags", [("--move-streams",), ("--evacuate", "n0"), ("--drain", "n0")])
def test_it_takes_no_flag_that_goes_beyond_balancing(flags):
    system = piled_up()
    assert (unattended(system, *flags).code, system.moves, system.step_downs) == (3, [], [])


@pytest.mark.parametrize("measure", ["count", "load"])
def test_it_holds_back_while_a_server_is_down(measure):
    system = piled_up()
    system.estate.machines["n2"].up = False
    result = unattended(system, "--by", measure)
    assert (result.code, result.json["stopped"], system.step_downs) == (0, "no data from n2", [])


@pytest.mark.parametrize(
    ("uptimes", "flags", "acts"),
    [
        ((9000, 9000, 300), (), False),
        ((400, 350, 300), (), False),
        ((300, 300, 300), (), True),
        ((9000, 9000, 700), (), True),
        ((9000, 9000, 300), ("--min-uptime", "1m"), True),
        ((300, 300, 300), ("--min-uptime", "10m"), False),
    ],
)
def test_it_holds_back_after_a_restart(uptimes, flags, acts):
    system = piled_up()
    for machine, uptime in zip(system.estate.machines.values(), uptimes, strict=True):
        machine.uptime = uptime - system.clock.now()
    assert (unattended(system, *flags).code, bool(system.step_downs)) == (0, acts)


def test_a_server_that_stops_under_it_is_no_failure_and_a_refusal_is_one():
    system = piled_up()
    system.before_poll = lambda: setattr(system.estate.machines["n2"], "up", not system.step_downs)
    result = unattended(system)
    assert (result.code, len(system.step_downs), len(result.json["skipped"])) == (0, 1, 7)
    assert "n2 has stopped" in result.json["stopped"]

    system = piled_up()
    system.step_down_errors = [10003]
    assert (unattended(system).code, len(system.step_downs)) == (1, 7)


def test_an_unhealthy_stream_is_left_out_and_named():
    system = piled_up()
    system.estate.add("SICK", "n0", "n1", "n2", account="BANK", bytes=9 * MIB, damaged={"n1": MIB})
    assert system.apply(*OWNER).code == 3

    result = unattended(system)

    assert (result.code, len(system.step_downs), "SICK" in system.step_downs) == (0, 8, False)
    assert [(row["account"], row["stream"], row["to"]) for row in result.json["skipped"]] == [
        ("BANK", "SICK", None)
    ]
    assert "BANK/SICK" in result.err


@pytest.mark.parametrize("holder", ["0", "f"], ids=["an earlier run", "a run whose clock is ahead"])
def test_another_run_keeps_it_from_acting(holder):
    system = piled_up()
    system.subscriptions["other"] = {
        "subject": FOR_CHANGES,
        "qgroup": holder * 12,
        "account": "BANK",
        "cid": 7,
    }

    timer, operator = unattended(system), system.apply("--json", *OWNER)

    assert (timer.code, operator.code, system.step_downs) == (0, 1, [])
    assert "another run holds the lock. It is connection 7" in operator.json["stopped"]


def test_a_subscriber_to_every_subject_holds_no_lock():
    system = piled_up()
    system.subscriptions["other"] = {"subject": ">", "qgroup": "0"}
    assert len(unattended(system).json["done"]) == 8

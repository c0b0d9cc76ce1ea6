"""Which streams are held back, by version and config. tests/long/test_changed_streams.py has the proof."""

import pytest
from msgspec.structs import replace

from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.config.checks import Checks
from nats_balance.model.snapshot import Asset, ConsumerConfig, Fault, ServerName, StreamLog
from nats_balance.planner.move_plan import MoveGoal, plan_moves
from tests.support.estate import Estate

S, C = Asset("", "APP", "S"), Asset("", "APP", "S", "c")
GOAL = MoveGoal(frozenset({ServerName("", "n0")}))
TRIMMED = {"first_seq": 91, "messages": 10}
TRANSFORM = {"subject_transform": ("a", "b")}


def verdict(
    version, config=None, state=None, log=None, *, replicas=3, consumer=None, watched=0, accept=False
):
    """The stream got its 100 messages of 10 bytes in the last minute, and all are in its Raft log."""
    estate = Estate.of(4, version=version)
    policy, server, delivered = consumer or ("all", "n0", 0)
    estate.add("S", *["n0", "n1", "n2"][:replicas], bytes=1000, consumers={"c": [server]})
    snapshot = estate.snapshot()
    stream, own = snapshot.groups
    snapshot = replace(
        snapshot,
        domains=(replace(snapshot.domains[0], accepted=(S,) if accept else ()),),
        groups=(
            replace(stream, **{"first_seq": 1, "last_seq": 100, "messages": 100} | (state or {})),
            replace(own, messages=delivered),
        ),
        stream_configs=(replace(snapshot.stream_configs[0], **config or {}),),
        consumer_configs=(ConsumerConfig(C, policy != "ephemeral", False, False, policy),),
        stream_logs=(replace(StreamLog(S, 5, 60, 1, 60), **log or {}),),
    )
    plan = plan_moves(snapshot, analyse(snapshot, Checks()), GOAL, {S: watched})
    return "stays" if plan.held else "waits" if plan.moves[0].hold else "moves"


@pytest.mark.parametrize(
    ("config", "state", "before_2_12", "on_2_12", "on_2_15"),
    [
        ({}, {}, "moves", "moves", "moves"),
        ({"sealed": True}, {}, "waits", "moves", "moves"),
        ({"max_msg_size": 5}, {}, "waits", "moves", "moves"),
        (TRANSFORM, {}, "waits", "waits", "waits"),
        ({"discard_new": True, "max_msgs": 200}, {}, "waits", "moves", "moves"),
        ({"discard_new": True, "max_msgs": 50}, {}, "stays", "stays", "moves"),
        ({"discard_new": True, "max_bytes": 500}, {}, "stays", "stays", "moves"),
        ({"max_msgs_per_subject": 2}, {}, "stays", "moves", "moves"),
        ({}, TRIMMED, "waits", "waits", "waits"),
        ({"max_msgs": 20}, TRIMMED, "waits", "waits", "waits"),
        ({"max_msgs": 10, "discard_new": True}, TRIMMED, "waits", "waits", "waits"),
        ({"max_msgs": 10}, TRIMMED, "moves", "moves", "moves"),
        ({"max_bytes": 1050}, TRIMMED, "moves", "moves", "moves"),
        ({"max_msgs_per_subject": 2, "discard_new": True}, TRIMMED, "moves", "moves", "moves"),
        ({"acks_remove": True}, TRIMMED, "moves", "moves", "moves"),
        ({"mirror": True, "acks_remove": True}, {"messages": 0}, "moves", "moves", "stays"),
        ({}, {"faults": (Fault("n1", "undercounts"),)}, "stays", "stays", "stays"),
    ],
)
def test_by_config(config, state, before_2_12, on_2_12, on_2_15):
    found = [verdict(version, config, state) for version in ("2.11.0", "2.12.0", "2.15.0")]
    assert found == [before_2_12, on_2_12, on_2_15]


@pytest.mark.parametrize(
    ("log", "watched", "expected"),
    [
        ({"oldest_entry_age": 0}, 0, "moves"),
        ({"oldest_entry_age": 10, "last_message_age": 30}, 0, "moves"),
        ({"oldest_entry_age": 29.99, "last_message_age": 30}, 0, "waits"),
        ({"oldest_entry_age": 10}, 30, "moves"),
        ({"oldest_entry_age": 40}, 30, "waits"),
        ({"oldest_entry_age": 10, "last_message_age": None}, 0, "waits"),
        ({"oldest_entry_age": 5000, "last_message_age": 4000}, 0, "moves"),
        ({"oldest_entry_age": None, "last_message_age": 170}, 0, "waits"),
        ({"oldest_entry_age": None}, 210, "moves"),
    ],
)
def test_a_stream_waits_only_while_its_log_may_hold_messages_of_another_config(log, watched, expected):
    assert verdict("2.15.0", TRANSFORM, log=log, watched=watched) == expected


def test_removed_messages_matter_only_if_the_log_can_hold_them():
    assert verdict("2.15.0", state=TRIMMED, log={"first_message_age": 3600}) == "moves"
    assert verdict("2.15.0", state={"messages": 90}, log={"first_message_age": 3600}) == "waits"
    assert verdict("2.15.0", state=TRIMMED, replicas=1) == "moves"


@pytest.mark.parametrize(
    ("replicas", "consumer", "expected"),
    [
        (1, ("last", "n0", 0), "stays"),
        (1, ("last", "n0", 1), "moves"),
        (1, ("new", "n0", 0), "moves"),
        (3, ("new", "n0", 0), "stays"),
        (3, ("new", "n1", 1), "moves"),
        (3, ("all", "n0", 0), "moves"),
        (3, ("ephemeral", "n0", 0), "moves"),
    ],
)
def test_by_consumer(replicas, consumer, expected):
    assert verdict("2.10.29", replicas=replicas, consumer=consumer) == expected
    assert verdict("2.10.29", replicas=replicas, consumer=consumer, accept=True) == "moves"
    assert verdict("2.11.0", replicas=replicas, consumer=consumer) == "moves"


def test_an_r1_durable_with_a_position_holds_its_stream_back_before_2_12():
    def on(version, server="n0", **options):
        return verdict(version, consumer=("all", server, 5), **options)

    assert [on("2.10.29"), on("2.11.17"), on("2.12.0")] == ["stays", "stays", "moves"]
    assert [on("2.11.17", "n1"), on("2.11.17", accept=True), on("2.11.17", replicas=1)] == ["moves"] * 3


@pytest.mark.parametrize(
    ("version", "replicas", "state", "log", "expected"),
    [
        ("2.12.0", 1, {}, {"last_message_age": 900}, "stays"),
        ("2.12.0", 1, {"messages": 0}, {}, "stays"),
        ("2.12.0", 1, {"messages": 0}, {"last_message_age": 900}, "moves"),
        ("2.15.0", 1, {}, {}, "moves"),
        ("2.15.0", 3, {}, {}, "waits"),
        ("2.15.0", 3, {"leader": "n1"}, {}, "moves"),
        ("2.15.0", 3, {"messages": 0}, {}, "moves"),
    ],
)
def test_an_interest_stream(version, replicas, state, log, expected):
    assert (
        verdict(version, {"interest": True, "acks_remove": True}, state, log, replicas=replicas) == expected
    )


def test_nothing_moves_while_members_are_on_both_sides_of_2_15():
    estate = Estate.of(4, version="2.15.0")
    estate.add("S", "n0")
    snapshot = estate.snapshot()
    snapshot = replace(
        snapshot, servers=(*snapshot.servers[:3], replace(snapshot.servers[3], version="2.14.5"))
    )
    with pytest.raises(UnanswerableError, match="you have upgraded n3"):
        plan_moves(snapshot, analyse(snapshot, Checks()), GOAL)

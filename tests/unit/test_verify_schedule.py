"""Which stream the exporter verifies next, and what it keeps of each result."""

import pytest
from msgspec.structs import replace

from nats_balance.analysis.facts import analyse
from nats_balance.checks.assessment import assess
from nats_balance.config.values import ConfigError
from nats_balance.history.verifications import Verifications
from nats_balance.model.snapshot import ServerName
from nats_balance.model.verification import CopyResult, StreamResult
from nats_balance.planner.move_plan import MoveGoal, plan_moves
from nats_balance.reconcile.damaged_copies import with_damaged_copies
from tests.support.estate import Estate
from tests.support.exporter import configure

HOUR, DAY = 3600, 86400
CONFIG = configure(
    accounts={"APP": {"url": "nats://127.0.0.1"}}, verify={"enabled": True, "exclude_streams": ["X"]}
)


def system(**streams):
    estate = Estate.of(4)
    for name, members in (streams or {"A": "012", "B": "012", "X": "012"}).items():
        estate.add(name, *(f"n{number}" for number in members))
    return estate.snapshot()


def note(verifications, stream, now, status, damaged=""):
    def copy(name):
        if name == damaged:
            return CopyResult(name, "damaged", missing=1, read_in_full=True, reason="lacks 1 message")
        return CopyResult(name, "unknown" if status == "unverified" else "good")

    copies = tuple(map(copy, stream.members))
    verifications.note(stream, StreamResult("", "APP", stream.asset.stream, status, "why", copies), now)


def test_streams_take_turns_and_a_failed_one_comes_again_soon():
    snapshot, verifications = system(), Verifications()
    first, second, _ = snapshot.groups
    assert [own.stream for own in verifications.update(snapshot, CONFIG, DAY)] == ["A", "B"]

    assert verifications.next_due(CONFIG.verify, DAY) == first.asset
    note(verifications, first, DAY, "identical")
    assert verifications.next_due(CONFIG.verify, DAY) == second.asset
    note(verifications, second, DAY, "unverified")
    assert verifications.next_due(CONFIG.verify, DAY + 60) is None
    assert verifications.next_due(CONFIG.verify, DAY + 301) == second.asset
    note(verifications, second, 2 * DAY, "unverified")
    assert verifications.next_due(CONFIG.verify, 2 * DAY + 1) == first.asset
    note(verifications, first, 2 * DAY, "identical")

    assert [own.is_overdue for own in verifications.update(snapshot, CONFIG, 3 * DAY - 1)] == [False, False]
    assert [own.is_overdue for own in verifications.update(snapshot, CONFIG, 3 * DAY + 1)] == [False, True]


def test_damage_stays_until_that_copy_is_read_again_or_the_stream_is_deleted():
    snapshot, verifications = system(A="012"), Verifications()
    (stream,) = snapshot.groups

    def damaged(seen):
        return [copy.server for own in verifications.update(seen, CONFIG, DAY) for copy in own.damaged]

    damaged(snapshot)
    note(verifications, stream, DAY, "damaged", "n2")
    note(verifications, stream, DAY, "unverified")
    assert damaged(snapshot) == ["n2"]
    silent = replace(
        snapshot, groups=(), servers=tuple(replace(own, state="silent") for own in snapshot.servers)
    )
    assert [damaged(silent) for _ in range(3)] == [["n2"]] * 3
    assert damaged(snapshot) == ["n2"]
    note(verifications, stream, DAY, "identical")
    assert damaged(snapshot) == []

    note(verifications, stream, DAY, "damaged", "n2")
    assert [damaged(replace(snapshot, groups=())) for _ in range(2)] == [["n2"], []]
    damaged(snapshot)
    note(verifications, stream, DAY, "damaged", "n2")
    assert damaged(replace(snapshot, groups=(replace(stream, created="later", raft_group="another"),))) == []


def test_a_stream_with_a_new_member_is_not_called_identical_and_is_due_at_once():
    snapshot, verifications = system(A="012"), Verifications()
    verifications.update(snapshot, CONFIG, DAY)
    note(verifications, snapshot.groups[0], DAY, "identical")
    moved = replace(snapshot.groups[0], replicas=system(A="013").groups[0].replicas)

    (record,) = verifications.update(replace(snapshot, groups=(moved,)), CONFIG, DAY + 1)

    assert record.status == "unverified"
    assert verifications.next_due(CONFIG.verify, DAY + 1) == moved.asset


def test_a_damaged_r1_stream_is_reported_and_is_not_moved():
    snapshot, verifications = system(A="0"), Verifications()
    verifications.update(snapshot, CONFIG, DAY)
    note(verifications, snapshot.groups[0], DAY, "damaged", "n0")
    snapshot = with_damaged_copies(snapshot, verifications.update(snapshot, CONFIG, DAY))
    domains = analyse(snapshot, CONFIG.checks)

    (finding,) = assess(snapshot, domains, CONFIG.checks).findings("replica_diverged")
    plan = plan_moves(snapshot, domains, MoveGoal(frozenset({ServerName("", "n0")})), {})

    assert (finding.stream, finding.server_name) == ("A", "n0")
    assert (plan.moves, len(plan.held)) == ([], 1)


@pytest.mark.parametrize(
    ("text", "open_hours"),
    [
        ("01:00-03:00", [1, 2]),
        ("22:30 \N{EN DASH} 2:00 UTC", [0, 1, 23]),
        ("23-24", [23]),
        ("0:00-24:00", list(range(24))),
    ],
)
def test_a_window_is_open_at_these_full_hours(text, open_hours):
    window = configure(verify={"window": text}).verify.window

    assert [hour for hour in range(24) if window.is_open(20_000 * DAY + hour * HOUR)] == open_hours


@pytest.mark.parametrize(
    "settings", [{"window": "3-3"}, {"window": "22:00"}, {"window": "1am-5am"}, {"rate": "8"}]
)
def test_a_setting_that_cannot_be_meant_is_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        configure(verify=settings)


def test_rates_as_people_write_them():
    rates = [configure(verify={"rate": text}).verify.rate for text in ("8MiB/s", "1 MB", "0", "unlimited")]

    assert rates == [8 * 2**20, 10**6, 0, 0]

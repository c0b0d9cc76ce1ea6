"""Finds the replicas that their leader's /jsz calls current, while their own server shows otherwise.

A stream is copied to a member outside Raft, so the leader's lag leaves that out. And for 10 s after a
quick restart, the leader still describes the process that has gone.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from nats_balance.snapshot import Group, Replica
from nats_balance.sources.reading import Reading

_JUST_STARTED_SECONDS = 15
_STALE_SECONDS = 10
_MOST_MESSAGES_A_SECOND = 100_000


def with_own_word(groups: list[Group], readings: Mapping[str, Reading]) -> list[Group]:
    """`readings` are those of the ready servers, by name."""
    just_started = any(_has_just_started(reading) for reading in readings.values())
    return [
        _corrected(group, readings)
        if group.witnessed and (just_started or not group.asset.consumer)
        else group
        for group in groups
    ]


def _corrected(group: Group, readings: Mapping[str, Reading]) -> Group:
    leader = readings.get(group.leader or "")
    for replica in group.replicas:
        own = readings.get(replica.server)
        if leader is None or own is None or own is leader or replica.contact != "heard":
            continue
        if _has_yet_to_rejoin(group, own):
            group = _with(group, Replica(replica.server, "silent"))
        elif behind := _messages_behind(group, own, leader):
            group = _with(group, Replica(replica.server, "heard", False, max(behind, replica.lag)))
    return group


def _with(group: Group, changed: Replica) -> Group:
    return replace(
        group, replicas=tuple(changed if r.server == changed.server else r for r in group.replicas)
    )


def _has_just_started(reading: Reading) -> bool:
    return reading.server.uptime is not None and reading.server.uptime < _JUST_STARTED_SECONDS


def _has_yet_to_rejoin(group: Group, own: Reading) -> bool:
    if not _has_just_started(own):
        return False
    view = own.groups.get(group.asset)
    if view and view.leader and len(view.replicas) > 1:
        return False
    return _is_older(group.created, own.server.uptime or 0, own)


def _messages_behind(group: Group, own: Reading, leader: Reading) -> int:
    """Never more than the truth, although the two servers were read at different times."""
    copy, original = own.stored.get(group.asset), leader.stored.get(group.asset)
    if not (copy and original and own.now and leader.now) or copy.last_seq >= original.last_seq:
        return 0
    # A copy that keeps up with a busy stream has a recent message.
    if not _is_older(copy.last_ts, _STALE_SECONDS, own):
        return 0
    written_meanwhile = max(0, (leader.now - own.now).total_seconds()) * _MOST_MESSAGES_A_SECOND
    return max(0, original.last_seq - copy.last_seq - int(written_meanwhile))


def _is_older(moment: str, seconds: float, reading: Reading) -> bool:
    age = reading.age_of(moment)
    return age is not None and age > seconds

"""Finds what is wrong with each copy of a group, from what that copy's own server shows.

A stream is copied outside Raft, so its leader calls an empty or a damaged copy current. And for 10 s
after a quick restart, the leader still describes the process that has gone.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from nats_balance.model.snapshot import Asset, Copy, Fault, FaultKind, Group
from nats_balance.reconcile.copy_differences import (
    Difference,
    Pair,
    difference_in_end,
    difference_in_messages,
    difference_in_numbering,
    figures_of,
    is_expiring,
)
from nats_balance.reconcile.inspection import Inspection
from nats_balance.reconcile.server_view import ServerView
from nats_balance.reconcile.suspicions import Suspicion

_HARMLESS_ERRORS = ("catching up", "node unhealthy", "is not current")
"""/healthz says these of a copy that is a moment behind."""
_LEVEL_WITH_ONE_CREATION_TIME = 5
"""Before 2.15, repeating a stream's creation gives some of its copies a new time."""


class _Comparison(Struct, gc=False):
    """A difference in contents, as first seen."""

    then: Pair
    difference: Difference
    seen_at: float
    moved_at: float
    end: int
    later_polls: int = 0


def all_copies_agree(group: Group, groups_by_server: Mapping[str, Mapping[Asset, Group]]) -> bool:
    """A shortcut past the other judges: it has all its members, and each shows just what the leader does."""
    if not group.reported_by_leader or group.wanted:
        return False
    asset = group.asset
    for replica in group.replicas:
        listed = groups_by_server.get(replica.server)
        own = listed.get(asset) if listed and replica.contact == "heard" else None
        if own is None:
            return False
        if own is group:
            continue
        if own.leader != group.leader or own.raft_group != group.raft_group:
            return False
        if own.messages != group.messages or own.last_seq != group.last_seq:
            return False
        if not asset.consumer and (own.first_seq != group.first_seq or own.created != group.created):
            return False
    return True


def with_faults(group: Group, inspection: Inspection) -> Group:
    """It runs for every replicated group at every poll, so the usual case comes first."""
    leader = inspection.views.get(group.leader or "")
    if leader is None or not group.reported_by_leader:
        return group
    faults: list[Fault] = []
    agreeing = 0
    for replica in group.replicas:
        view = inspection.views.get(replica.server)
        if view is None:
            continue
        own = view.groups.get(group.asset) if group.asset.stream else view.meta
        fault = _fault(group, leader, own, view, inspection)
        if fault:
            faults.append(fault)
        elif view is not leader:
            agreeing += 1
    if not agreeing:
        faults = _blame_leader_if_it_lost_messages(faults, group)
    return replace(group, faults=tuple(faults)) if faults else group


def _fault(
    group: Group, leader: ServerView, own: Group | None, view: ServerView, inspection: Inspection
) -> Fault | None:
    name = view.server.name
    error = view.health.errors.get(group.asset, "") if view.health and view.health.errors else ""
    if own is None:
        return _once_confirmed(Fault(name, "not_running", error), group, inspection)
    if error and not any(words in error for words in _HARMLESS_ERRORS):
        behind = max(0, figures_of(group).end - figures_of(own).end)
        return _once_confirmed(Fault(name, "stalled", error, behind), group, inspection)
    if view is leader:
        return None
    if other := _other_identity(group, leader, own, view):
        return _once_confirmed(Fault(name, "diverged", other), group, inspection)
    fault = None
    if (own.messages, own.last_seq, own.first_seq) != (group.messages, group.last_seq, group.first_seq):
        fault = _differing(group, leader, own, view, inspection)
    if own.leader != group.leader:
        return _once_confirmed(Fault(name, "adrift"), group, inspection) if fault is None else fault
    return fault


def _weigh(
    topic: str, group: Group, server: str, inspection: Inspection, previously_ok: bool = False
) -> Suspicion:
    key = topic, group.asset, server
    suspicion = inspection.suspicions.weigh(key, previously_ok or inspection.was_healthy(group, server))
    if suspicion.polls > 1:
        inspection.read_again.add(server)
    return suspicion


def _once_confirmed(fault: Fault, group: Group, inspection: Inspection) -> Fault | None:
    return _by_standing(fault, _weigh(fault.kind, group, fault.server, inspection))


def _by_standing(fault: Fault, suspicion: Suspicion) -> Fault | None:
    if suspicion.standing == "passing":
        return None
    return fault if suspicion.standing == "lasting" else Fault(fault.server, "unproven")


def _other_identity(group: Group, leader: ServerView, own: Group, view: ServerView) -> str:
    if own.raft_group and group.raft_group and own.raft_group != group.raft_group:
        return f"it is in Raft group {own.raft_group}, and the leader in {group.raft_group}"
    if group.asset.consumer or own.created == group.created:
        return ""
    if min(view.server.api_level, leader.server.api_level) >= _LEVEL_WITH_ONE_CREATION_TIME:
        return f"it was created at {own.created}, and the leader's at {group.created}"
    return ""


def _differing(
    group: Group, leader: ServerView, own: Group, view: ServerView, inspection: Inspection
) -> Fault | None:
    if group.asset.consumer and not own.raft_group:
        return None  # Before 2.10.4, a follower does not show its own position.
    name, suspicions = view.server.name, inspection.suspicions
    now = Pair(figures_of(group), figures_of(own))

    def difference_since(then: Pair) -> Difference | None:
        if group.asset.consumer:
            return difference_in_end(then, now)
        config = inspection.stream_configs.get(group.asset)
        expiring = bool(config and config.max_age and is_expiring(config, leader, view))
        return (
            difference_in_end(then, now)
            or difference_in_numbering(now, leader.times[group.asset], view.times[group.asset])
            or difference_in_messages(then, now, config, expiring)
        )

    key = "contents", group.asset, name
    earlier = suspicions.earlier(key)
    comparison: _Comparison | None = earlier.notes if earlier else None
    difference = difference_since(comparison.then) if comparison else None
    caught_up = False
    if comparison and difference:
        comparison.difference = difference
        comparison.later_polls += 1
    else:
        difference = difference_since(now)
        if difference is None:
            return None
        if comparison:
            took = suspicions.span.began - comparison.seen_at
            caught_up = comparison.later_polls == 0 or took < suspicions.patience
            # One that took long is still as far behind as was written meanwhile.
            if not caught_up and earlier and earlier.standing == "lasting":
                difference = comparison.difference
            else:
                suspicions.clear(key)
        comparison = _Comparison(now, difference, suspicions.span.ended, suspicions.span.ended, now.copy.end)
    if now.copy.end != comparison.end:
        comparison.end, comparison.moved_at = now.copy.end, suspicions.span.ended
    suspicion = _weigh("contents", group, name, inspection, previously_ok=caught_up)
    suspicion.notes = comparison
    if suspicion.standing == "passing":
        return None  # As for most busy streams, so it is not worth describing.
    stuck = suspicions.span.began - comparison.moved_at >= suspicions.patience
    return _by_standing(_described(difference, stuck, group, own, name), suspicion)


def _described(difference: Difference, stuck: bool, group: Group, own: Group, server: str) -> Fault:
    kind: FaultKind
    if difference == "behind":
        kind = "stalled" if stuck else "behind"
    else:
        kind = "diverged" if difference == "lacks" else "surplus"
    behind = max(0, figures_of(group).end - figures_of(own).end) if difference == "behind" else 0
    detail = f"{server} {_holds(own)}, and the leader {group.leader} {_holds(group)}"
    return Fault(server, kind, detail, behind)


def _holds(record: Group) -> str:
    if record.asset.consumer:
        return f"has made {record.messages:,} deliveries"
    if not record.messages:
        return f"holds no message and ends at sequence {record.last_seq}"
    return f"holds {record.messages:,} messages from sequence {record.first_seq} to {record.last_seq}"


def _blame_leader_if_it_lost_messages(faults: list[Fault], group: Group) -> list[Fault]:
    """Where no copy agrees with the leader and one holds more, it is the leader that has lost something."""
    fuller = [fault for fault in faults if fault.kind == "surplus"]
    if not fuller or not group.leader:
        return faults
    others = [fault for fault in faults if fault.kind != "surplus" and fault.server != group.leader]
    return [*others, Fault(group.leader, "diverged", fuller[0].detail)]


def with_copies(stream: Group, inspection: Inspection) -> Group:
    copies = []
    for replica in stream.replicas:
        view = inspection.views.get(replica.server)
        if own := view and view.groups.get(stream.asset):
            copies.append(Copy(replica.server, own.messages, own.first_seq, own.last_seq, own.bytes))
    return replace(stream, copies=tuple(copies))


def with_too_old_members(group: Group, inspection: Inspection) -> Group:
    """Marks the members that are too old for its stream's features."""
    needed = inspection.api_levels_needed.get(group.asset.parent)
    if needed is None:
        return group
    too_old = [
        Fault(name, "too_old")
        for name in group.members
        if name in inspection.views and inspection.views[name].server.api_level < needed
    ]
    return replace(group, faults=(*group.faults, *too_old))

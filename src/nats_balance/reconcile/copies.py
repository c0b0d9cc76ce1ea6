"""Finds what is wrong with each copy of a group, from what that copy's own server shows.

A stream is copied outside Raft, so its leader calls an empty or a damaged copy current. And for 10 s
after a quick restart, the leader still describes the process that has gone.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from nats_balance.common.text import count
from nats_balance.model.evidence import META_GROUP
from nats_balance.model.snapshot import Copy, Fault, FaultKind, Group
from nats_balance.reconcile.copy_differences import (
    Comparison,
    Difference,
    Pair,
    difference_in_end,
    difference_in_messages,
    difference_in_numbering,
    difference_in_times,
    expiry_lead,
    figures_of,
    is_expiring,
    limits_can_explain,
)
from nats_balance.reconcile.inspection import ClusterCondition, Inspection, Stage
from nats_balance.reconcile.server_view import ServerView, is_passing

_LEVEL_WITH_ONE_CREATION_TIME = 5
"""Before 2.15, repeating a stream's creation gives some of its copies a new time."""
_LONGEST_RESTORE_SECONDS = 86400
"""The server that takes in a backup dates its copy from the end of that, and the others from its start."""


class CopyFault(ClusterCondition, frozen=True, kw_only=True):
    kind: FaultKind


class FiguresDiffer(ClusterCondition, frozen=True):
    """The copy's messages or sequences are not its leader's."""


def all_copies_agree(group: Group, views: Mapping[str, ServerView]) -> bool:
    """Whether it has all its members, and each shows just what the leader does. It is the usual case."""
    if not group.reported_by_leader or group.wanted:
        return False
    asset, times = group.asset, None
    for replica in group.replicas:
        view = views.get(replica.server)
        own = view.groups.get(asset) if view and replica.contact == "heard" else None
        if view is None or own is None:
            return False
        if not asset.consumer and (times := times or view.times[asset]) != view.times[asset]:
            return False
        if own is group:
            continue
        if own.leader != group.leader or own.raft_group != group.raft_group:
            return False
        if own.messages != group.messages or own.last_seq != group.last_seq:
            return False
        if asset.consumer:
            continue
        if own.first_seq != group.first_seq or own.created != group.created or own.bytes != group.bytes:
            return False
    return True


def with_faults(group: Group, inspection: Inspection) -> Group:
    """Return the group with the faults that its members' own servers show."""
    if group.leader is None and group.asset.stream:
        return _with_members_that_do_not_run_it(group, inspection)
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
        faults = _blame_leader_if_it_alone_differs(faults, group, inspection)
    return replace(group, faults=tuple(faults)) if faults else group


def _with_members_that_do_not_run_it(group: Group, inspection: Inspection) -> Group:
    """Without a leader there is nothing to compare with, but these members cannot vote."""
    views = (inspection.views[name] for name in group.members if name in inspection.views)
    found = (
        _once_confirmed(Fault(view.server.name, "not_running", _error_of(group, view)), group, inspection)
        for view in views
        if group.asset not in view.groups
    )
    faults = tuple(fault for fault in found if fault and fault.kind == "not_running")
    return replace(group, faults=faults) if faults else group


def _error_of(group: Group, view: ServerView) -> str:
    return view.health.errors.get(group.asset, "") if view.health and view.health.errors else ""


def _fault(
    group: Group, leader: ServerView, own: Group | None, view: ServerView, inspection: Inspection
) -> Fault | None:
    name, error = view.server.name, _error_of(group, view)
    if own is None:
        return _once_confirmed(Fault(name, "not_running", error), group, inspection)
    raft_group = own.raft_group if group.asset.stream else META_GROUP
    if wal_error := view.wal_errors.get(raft_group):
        inspection.accounts_to_read_again.add(group.asset.account)
        error = error if error and not is_passing(error) else wal_error
    if error and not is_passing(error):
        behind = max(0, figures_of(group).end - figures_of(own).end)
        return _once_confirmed(Fault(name, "stalled", error, behind), group, inspection)
    if view is leader:
        return None
    other = _other_identity(group, leader, own, view) or _other_messages(group, leader, own, view)
    if other := other or _other_subjects(group, own, name, inspection):
        return _once_confirmed(Fault(name, "diverged", other, other_history=True), group, inspection)
    fault = None
    if (own.messages, own.last_seq, own.first_seq) != (group.messages, group.last_seq, group.first_seq):
        fault = _fault_in_figures(group, leader, own, view, inspection)
    # Members with empty logs can elect each other. One that has committed more then names that leader, and
    # ignores its entries.
    if raft_group in view.logs_of_an_old_term or own.leader != group.leader:
        return _once_confirmed(Fault(name, "adrift"), group, inspection) if fault is None else fault
    return fault


def _observe(
    condition: ClusterCondition,
    group: Group,
    inspection: Inspection,
    is_routine: bool,
    caught_up: bool = False,
) -> Stage:
    if inspection.debouncer.previous(condition):
        inspection.read_again.add(condition.server)
    previously_ok = caught_up or inspection.was_healthy(group, condition.server)
    return inspection.observe(condition, previously_ok=previously_ok, is_routine=is_routine)


def _once_confirmed(fault: Fault, group: Group, inspection: Inspection) -> Fault | None:
    condition = CopyFault(group.asset, fault.server, kind=fault.kind)
    return _as_shown(fault, _observe(condition, group, inspection, inspection.may_be_churn(group)))


def _as_shown(fault: Fault, stage: Stage) -> Fault | None:
    if stage == "transient":
        return None
    return fault if stage == "confirmed" else Fault(fault.server, "unproven")


def _other_identity(group: Group, leader: ServerView, own: Group, view: ServerView) -> str:
    if own.raft_group and group.raft_group and own.raft_group != group.raft_group:
        return f"it is in Raft group {own.raft_group}, and the leader in {group.raft_group}"
    if group.asset.consumer or own.created == group.created:
        return ""
    if min(view.server.api_level, leader.server.api_level) < _LEVEL_WITH_ONE_CREATION_TIME:
        return ""
    if abs((view.age_of(own.created) or 0) - (view.age_of(group.created) or 0)) < _LONGEST_RESTORE_SECONDS:
        return ""
    return f"it was created at {own.created}, and the leader's at {group.created}"


def _other_messages(group: Group, leader: ServerView, own: Group, view: ServerView) -> str:
    if group.asset.kind != "stream":
        return ""
    pair = Pair(figures_of(group), figures_of(own))
    found = difference_in_times(pair, leader.times[group.asset], view.times[group.asset])
    if found is None:
        return ""
    sequence, on_leader, on_copy = found
    return (
        f"message {sequence} is from {on_copy} on {view.server.name}, and from {on_leader} on {group.leader}"
    )


def _other_subjects(group: Group, own: Group, server: str, inspection: Inspection) -> str:
    """A copy that was filled just after a subject transform changed has the same sequences, at another size.

    Without a transform, sizes are not compared: a server's count of bytes can be wrong by itself.
    """
    if own.bytes == group.bytes or not (own.bytes and group.bytes):
        return ""
    config, figures = inspection.stream_configs.get(group.asset), figures_of(group)
    if config and config.subject_transform and figures_of(own) == figures and not figures.holes:
        return (
            f"the same sequences take {own.bytes:,} bytes on {server}, and {group.bytes:,} on {group.leader}"
        )
    return ""


def _fault_in_figures(
    group: Group, leader: ServerView, own: Group, view: ServerView, inspection: Inspection
) -> Fault | None:
    if group.asset.consumer and not own.raft_group:
        return None  # Before 2.10.4, a follower does not show its own position.
    name, debouncer = view.server.name, inspection.debouncer
    now, config = Pair(figures_of(group), figures_of(own)), inspection.stream_configs.get(group.asset)
    if config and config.mirror and not (group.messages or own.messages):
        return None  # Until its first message, only the leader has the origin's last sequence.
    lead = expiry_lead(config, leader, view)

    def difference_since(then: Pair) -> Difference | None:
        if group.asset.consumer:
            return difference_in_end(then, now)
        expiring = bool(config and config.max_age and is_expiring(config, leader, view))
        return (
            difference_in_end(then, now)
            or difference_in_numbering(now, leader.times[group.asset], view.times[group.asset])
            or difference_in_messages(then, now, config, expiring, skewed=bool(lead))
        )

    condition = FiguresDiffer(group.asset, name)
    comparison = inspection.previous.comparisons.get(condition)
    difference = difference_since(comparison.then) if comparison else None
    caught_up = False
    if comparison and difference:
        comparison.difference = difference
        comparison.later_polls += 1
        keeps_moving = difference == "behind" and now.copy.end > comparison.end
    else:
        difference = difference_since(now)
        if difference is None:
            return None
        if comparison:
            took = debouncer.began - comparison.seen_at
            caught_up = comparison.later_polls == 0 or took < debouncer.seconds
            streak = debouncer.previous(condition)
            # One that took long is still as far behind as was written meanwhile.
            if not caught_up and streak and streak.confirmed:
                difference = comparison.difference
            else:
                debouncer.restart(condition)
        keeps_moving = caught_up or _both_reached_previous_end(group, now, inspection)
        comparison = Comparison(now, difference, debouncer.ended, debouncer.ended, now.copy.end)
    # A server fills only so many copies at once, and the others stand still meanwhile.
    # /raftz is read after /jsz, so a catch-up that has ended by then still explains this poll's figures.
    catching_up = own.raft_group in view.catching_up
    if now.copy.end != comparison.end or catching_up or comparison.catching_up:
        comparison.advanced_at = debouncer.ended
    comparison.end, comparison.catching_up = now.copy.end, catching_up
    inspection.remembered.comparisons[condition] = comparison
    if lead and difference in ("lacks", "surplus") and debouncer.began - comparison.seen_at < lead:
        return None
    stage = _observe(
        condition, group, inspection, keeps_moving and limits_can_explain(now, config), caught_up
    )
    if stage == "transient":
        return None  # As for most busy streams, so it is not worth describing.
    if difference == "behind":
        inspection.accounts_to_read_again.add(group.asset.account)
    stuck = debouncer.began - comparison.advanced_at >= debouncer.seconds
    return _as_shown(_described(difference, stuck, group, own, name), stage)


def _both_reached_previous_end(group: Group, now: Pair, inspection: Inspection) -> bool:
    before = inspection.before(group)
    return before is None or min(now.leader.end, now.copy.end) >= figures_of(before).end


def _described(difference: Difference, stuck: bool, group: Group, own: Group, server: str) -> Fault:
    kind: FaultKind
    if difference == "behind":
        kind = "stalled" if stuck else "behind"
    else:
        kind = "diverged" if difference == "lacks" else "surplus"
    behind = max(0, figures_of(group).end - figures_of(own).end) if difference == "behind" else 0
    detail = f"{server} {_holds(own)}, and the leader {group.leader} {_holds(group)}"
    is_blank = kind == "surplus" and group.asset.kind == "stream" and not group.last_seq
    return Fault(server, kind, detail, behind, leader_is_blank=is_blank)


def _holds(record: Group) -> str:
    if record.asset.consumer:
        return f"has delivered {count(record.messages, 'message')}"
    if not record.messages:
        return f"holds no message and ends at sequence {record.last_seq}"
    return f"holds {count(record.messages, 'message')} from sequence {record.first_seq} to {record.last_seq}"


def _blame_leader_if_it_lost_messages(faults: list[Fault], group: Group) -> list[Fault]:
    """Put the fault on the leader, where no copy agrees with it and one holds more."""
    fuller = [fault for fault in faults if fault.kind == "surplus"]
    if not fuller or not group.leader:
        return faults
    others = [fault for fault in faults if fault.kind != "surplus" and fault.server != group.leader]
    return [*others, Fault(group.leader, "diverged", fuller[0].detail)]


def _blame_leader_if_it_alone_differs(
    faults: list[Fault], group: Group, inspection: Inspection
) -> list[Fault]:
    """Put the fault on the leader, where several copies of another history agree with each other."""
    others = [fault for fault in faults if fault.other_history]
    if len(others) < 2 or not group.leader or group.asset.kind != "stream":
        return faults
    first, *rest = (inspection.views[fault.server] for fault in others)
    record = first.groups[group.asset]
    for view in rest:
        own = view.groups[group.asset]
        if _other_identity(record, first, own, view) or _other_messages(record, first, own, view):
            return faults
    if _other_identity(group, inspection.views[group.leader], record, first):
        return faults  # Its own Raft group has elected the leader.
    kept = [fault for fault in faults if fault not in others and fault.server != group.leader]
    return [*kept, replace(others[0], server=group.leader)]


def with_equal_copies(stream: Group) -> Group:
    """For one whose copies all agree. It is quicker, and the copies share the leader's figures."""
    figures = stream.messages, stream.first_seq, stream.last_seq, stream.bytes
    return replace(stream, copies=tuple([Copy(replica.server, *figures) for replica in stream.replicas]))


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

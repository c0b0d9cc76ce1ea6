"""Tells a group that is being created, scaled or deleted from one that is unhealthy."""

from nats_balance.model.snapshot import Group
from nats_balance.reconcile.inspection import ClusterCondition, Inspection
from nats_balance.reconcile.moves import change_of_members

_FIRST_ELECTION_SECONDS = 10


class GroupIncomplete(ClusterCondition, frozen=True):
    """It lacks a leader or a member, although all its servers answer."""


class ElectionAfterScaling(ClusterCondition, frozen=True):
    """Its number of replicas has changed, and it has had no leader since."""


def is_in_transition(group: Group, inspection: Inspection) -> bool:
    """Whether it is being created or deleted, or awaits a leader after scaling. The poll leaves it out."""
    if is_complete(group) or not all(name in inspection.views for name in group.members):
        return False
    if _awaits_its_first_leader(group, inspection) or _awaits_a_leader_after_scaling(group, inspection):
        return True
    before = inspection.before(group)
    if group.move or len(group.replicas) > group.size or (before and change_of_members(before, group)):
        return False
    previously_ok = inspection.was_watched(*group.members) and (
        before is None or (is_complete(before) and not before.faults)
    )
    comes_or_goes = before is None or (_is_half_gone(group, inspection) and group.size <= before.size)
    stage = inspection.observe(
        GroupIncomplete(group.asset),
        previously_ok=previously_ok,
        is_routine=comes_or_goes and inspection.may_be_churn(group),
    )
    return comes_or_goes and stage == "transient"


def is_complete(group: Group) -> bool:
    """Whether it has a leader that hears all its members."""
    if not group.reported_by_leader or group.wanted > len(group.replicas):
        return False
    return all(replica.contact == "heard" for replica in group.replicas)


def _awaits_its_first_leader(group: Group, inspection: Inspection) -> bool:
    if group.reported_by_leader:
        return False
    holders = [view for view in inspection.views.values() if group.asset in view.groups]
    if not holders or any(view.groups[group.asset].messages for view in holders):
        return False
    age = holders[0].age_of(group.created)
    return age is not None and 0 <= age < _FIRST_ELECTION_SECONDS


def _awaits_a_leader_after_scaling(group: Group, inspection: Inspection) -> bool:
    condition = ElectionAfterScaling(group.asset)
    if group.reported_by_leader:
        return False
    if not (_was_scaled(group, inspection) or inspection.debouncer.previous(condition)):
        return False
    if inspection.debouncer.observe(condition, at_least=_FIRST_ELECTION_SECONDS).confirmed:
        return False
    inspection.doubt(group.asset)
    return True


def _was_scaled(group: Group, inspection: Inspection) -> bool:
    before = inspection.before(group)
    if before is None or not before.reported_by_leader:
        return False
    if before.size != group.size:
        return True
    # The old member lists the new ones a moment before it takes the new config, which they have already.
    new_members = (inspection.views[name] for name in group.members if name not in before.members)
    configs = (view.stream_configs.get(group.asset) for view in new_members)
    return any(config and config.replicas != before.size for config in configs)


def _is_half_gone(group: Group, inspection: Inspection) -> bool:
    """Whether some member no longer lists it, or has stopped its Raft node."""
    records = [inspection.views[name].groups.get(group.asset) for name in group.members]
    return any(record is None or len(record.replicas) == 1 for record in records)

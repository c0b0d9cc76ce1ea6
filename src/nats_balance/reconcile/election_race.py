"""Tells a group whose servers were read on either side of an election from one that has lost members."""

from msgspec.structs import replace

from nats_balance.model.snapshot import Group, Replica
from nats_balance.reconcile.inspection import Inspection


def with_election_race_resolved(group: Group, inspection: Inspection) -> Group:
    """A member that was read too early to know the new leader is not silent. The next poll tells."""
    leader = inspection.views.get(group.leader or "")
    before = inspection.before(group)
    if leader is None or not group.reported_by_leader:
        return group
    in_doubt = set(inspection.views)
    if before and before.reported_by_leader:
        if before.leader == group.leader:
            return group
        in_doubt &= {replica.server for replica in before.replicas if replica.contact == "heard"}
    own = leader.groups.get(group.asset) if group.asset.stream else leader.meta
    in_doubt &= {replica.server for replica in own.replicas if replica.contact == "unknown"} if own else set()

    def judged(replica: Replica) -> Replica:
        if replica.contact != "silent" or replica.server not in in_doubt:
            return replica
        inspection.unsettled = True
        return replace(replica, contact="unknown")

    return replace(group, replicas=tuple(map(judged, group.replicas))) if in_doubt else group


def wait_for_meta_election(meta: Group, inspection: Inspection) -> None:
    """With every member there, a step-down leaves no leader for a moment, so a command reads again."""
    if meta.reported_by_leader or len(inspection.views) < meta.size:
        return
    if inspection.suspicions.weigh(("election", meta.asset), previously_ok=True).standing != "lasting":
        inspection.unsettled = True

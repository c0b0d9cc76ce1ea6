"""Tells a group whose servers were read on either side of an election from one that has lost members."""

from msgspec.structs import replace

from nats_balance.model.snapshot import Asset, Domain, Group, Replica
from nats_balance.reconcile.inspection import ClusterCondition, Inspection


class NoMetaLeader(ClusterCondition, frozen=True):
    """Every member answers, and none leads."""


class DisputedMetaLeader(ClusterCondition, frozen=True):
    """Several servers claim to lead."""


def with_election_race_resolved(group: Group, inspection: Inspection) -> Group:
    """Mark a member as unknown, not silent, if it was read too early to know the new leader."""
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
        inspection.doubt(group.asset, replica.server)
        return replace(replica, contact="unknown")

    return replace(group, replicas=tuple(map(judged, group.replicas))) if in_doubt else group


def doubt_missing_meta_leader(meta: Group, inspection: Inspection) -> None:
    """Make a confirmed reading wait out the moment that a step-down leaves without a leader."""
    if not meta.reported_by_leader and len(inspection.views) >= meta.size:
        inspection.observe(NoMetaLeader(meta.asset), previously_ok=False)


def count_disputed_polls(domain: Domain, inspection: Inspection, enough: int) -> int:
    """Count the polls in a row with several meta leaders. A confirmed reading goes on until `enough`."""
    if len(domain.claimants) < 2:
        return 0
    streak = inspection.debouncer.observe(DisputedMetaLeader(Asset(domain.name)))
    if streak.polls < enough:
        inspection.doubt(Asset(domain.name))
    return streak.polls

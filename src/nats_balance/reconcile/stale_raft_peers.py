"""Finds the groups in which Raft still counts the members of earlier days. Only /raftz shows that.

Too many: on NATS 2.10, a move can end that way if the old server stalls during it, and such an R3 group needs
all three of its members for a quorum. On 2.12, so can a restart after scaling from R3 to R2.

Too few: after scaling from R2 to R3 on NATS 2.10, a member that replays the log goes back to the first two.
"""

from msgspec.structs import replace

from nats_balance.model.snapshot import Fault, Group
from nats_balance.reconcile.inspection import ClusterCondition, Inspection

_MOST_MEMBERS = 100
_IGNORES_UNKNOWN_VOTERS = (2, 12, 14)


class StaleRaftPeer(ClusterCondition, frozen=True):
    """Raft counts more members than the group lists."""


class MemberLeftOut(ClusterCondition, frozen=True):
    """Raft counts fewer members than the group lists, on at least one of them."""


def with_undercounting_members(group: Group, inspection: Inspection) -> Group:
    """Mark those that ignore the votes of another member, and so may not win an election."""
    key, members = (group.asset.account, group.raft_group), len(group.replicas)
    if key not in inspection.raft_sizes or group.move or members != group.size or members < 3:
        return group
    views = (inspection.views[name] for name in group.members if name in inspection.views)
    faults = [
        Fault(view.server.name, "undercounts")
        for view in views
        if view.server.release >= _IGNORES_UNKNOWN_VOTERS and view.raft_sizes.get(key, members) < members
    ]
    if not faults:
        return group
    inspection.accounts_to_read_again.add(group.asset.account)
    stage = inspection.observe(MemberLeftOut(group.asset), previously_ok=False)
    return replace(group, faults=(*group.faults, *faults)) if stage == "confirmed" else group


def with_raft_size(group: Group, inspection: Inspection) -> Group:
    """Return the group with the size that Raft counts, once that has stayed too large."""
    account = group.asset.account
    counted = inspection.raft_sizes.get((account, group.raft_group), 0)
    if counted <= len(group.replicas) or group.move:
        return group
    inspection.accounts_to_read_again.add(account)
    stage = inspection.observe(StaleRaftPeer(group.asset), previously_ok=False)
    return replace(group, raft_size=min(counted, _MOST_MEMBERS)) if stage == "confirmed" else group

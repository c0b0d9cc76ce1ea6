"""Finds the groups in which Raft still counts a member that has left.

On NATS 2.10, a move can end that way if the old server stalls during it. Only /raftz shows it, and such an R3
group needs all three of its members for a quorum. On 2.12, so can a restart after scaling from R3 to R2.
"""

from msgspec.structs import replace

from nats_balance.model.snapshot import Group
from nats_balance.reconcile.inspection import ClusterCondition, Inspection

_MOST_MEMBERS = 100


class StaleRaftPeer(ClusterCondition, frozen=True):
    """Raft counts more members than the group lists."""


def with_raft_size(group: Group, inspection: Inspection) -> Group:
    """Return the group with the size that Raft counts, once that has stayed too large."""
    account = group.asset.account
    counted = inspection.raft_sizes.get((account, group.raft_group), 0)
    if counted <= len(group.replicas) or group.move:
        return group
    inspection.accounts_to_read_again.add(account)
    stage = inspection.observe(StaleRaftPeer(group.asset), previously_ok=False)
    return replace(group, raft_size=min(counted, _MOST_MEMBERS)) if stage == "confirmed" else group

"""Tells a member that only we miss from one that has just died.

A leader takes 10 s to miss a dead member, and a new leader starts that count again. So the leader's word
proves a member alive only if it has heard from it since we first missed it.
"""

from nats_balance.model.snapshot import Group
from nats_balance.reconcile.inspection import ClusterCondition, Inspection

_HEARTBEATS_SECONDS = 3
"""A member that is alive answers its leader every second."""


class MemberMissed(ClusterCondition, frozen=True, kw_only=True):
    """It does not answer us, and the meta leader calls it heard."""

    leader_id: str


def still_heard(meta: Group | None, inspection: Inspection) -> set[str]:
    """Return the members that do not answer us, and that the meta leader has heard from since."""
    leader = inspection.views.get(meta.leader or "") if meta and meta.reported_by_leader else None
    if meta is None or leader is None:
        return set()
    heard = set()
    for replica in meta.replicas:
        member = inspection.members.get(replica.server)
        if member is None or member.answered or replica.contact != "heard":
            continue
        missed = inspection.debouncer.observe(
            MemberMissed(meta.asset, replica.server, leader_id=leader.server.id)
        )
        silence = leader.meta_heard.get(replica.server, 0)
        if silence >= _HEARTBEATS_SECONDS:
            continue
        if silence < inspection.debouncer.began - missed.since:
            heard.add(replica.server)
        elif not missed.confirmed:
            inspection.doubt(meta.asset, replica.server)
    return heard

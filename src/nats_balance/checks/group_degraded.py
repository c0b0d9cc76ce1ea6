"""A stream or consumer has fewer healthy members than it should."""

from typing import NamedTuple

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.health import fault_of
from nats_balance.checks.groups import (
    GroupFault,
    findings_by_stream,
    fully_judged_servers,
    sees_every_group,
    why_health_is_unknown,
)
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Replica, quorum

REMEDIES = {
    "down": (
        "Bring the missing server back; NATS does not replace a dead replica. "
        "`nats-balance what-if` shows what one more loss would stop."
    ),
    "behind": (
        "Wait for the copy to catch up, and restart no other member until `nats-balance can-restart` agrees."
    ),
    "stalled": (
        "The server is up. Free its disk or fix the error in its log, then restart that server alone."
    ),
    "damaged": "The server is up. Follow the runbook of replica_diverged or asset_not_running.",
    "cut off": "The servers are up. Restore the route between them; see route_missing.",
    "stale peer": "Restart none of its servers. The runbook says how to make it forget that member.",
    "dropped": "Add a server that fits the stream's placement, or lower its number of replicas.",
}


class _Cause(NamedTuple):
    remedy: str
    """A key of REMEDIES."""
    words: str
    server: str | None = None


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    degraded = [cohort for cohort in cluster.replicated() if cohort.state == "degraded"]
    faults = [_described(cohort, cause) for cohort in degraded for cause in _causes(cohort, context.domain)]
    faults += [_with_stale_peer(cohort) for cohort in cluster.replicated() if cohort.sample.raft_size]
    return Verdict(
        findings_by_stream(faults),
        why_health_is_unknown(cluster, context.domain.unnamed),
        conclusive=sees_every_group(context, cluster)
        and all(cohort.state in ("healthy", "moving", "degraded") for cohort in cluster.replicated()),
        sure_of_servers=fully_judged_servers(cluster),
    )


def _with_stale_peer(cohort: Cohort) -> GroupFault:
    words = (
        f"still counts a member that has left, so its quorum is {quorum(cohort.voters)} "
        f"of its {len(cohort.members)} members"
    )
    return GroupFault(cohort, "warning", words, REMEDIES["stale peer"], weight=1)


def _described(cohort: Cohort, cause: _Cause) -> GroupFault:
    healthy = sorted(cohort.healthy or ())
    verb = "are" if len(healthy) > 1 else "is"
    words = f"{cause.words}; {listing(healthy) or 'no replica'} {verb} healthy"
    if len(healthy) + len(cohort.unsure) < quorum(cohort.voters):
        words += ". That is short of a quorum"
    streams_first = 0.5 if cohort.kind == "stream" else 0
    weight = cohort.size - len(healthy) + streams_first
    return GroupFault(cohort, "warning", words, REMEDIES[cause.remedy], weight, cause.server)


def _causes(cohort: Cohort, domain: DomainFacts) -> list[_Cause]:
    not_at_fault = cohort.unsure | cohort.filling | (cohort.healthy or frozenset())
    causes = [
        _cause(replica, cohort, domain)._replace(server=replica.server)
        for replica in cohort.sample.replicas
        if replica.server not in not_at_fault
    ]
    return causes or [_Cause("dropped", "has had a replica dropped and not replaced")]


def _cause(replica: Replica, cohort: Cohort, domain: DomainFacts) -> _Cause:
    name, fault = replica.server, fault_of(cohort.sample, replica.server)
    if name not in domain.members or domain.members[name].state != "ready":
        return _Cause("down", f"has lost its replica on {name}")
    if fault and fault.kind == "stalled":
        return _Cause("stalled", f"has a copy on {name} that has stalled ({fault.detail})")
    if fault and fault.kind == "not_running":
        return _Cause("damaged", f"is not running on {name}")
    if fault and fault.kind in ("diverged", "surplus"):
        return _Cause("damaged", f"has a copy on {name} that differs from the others")
    if name in cohort.cut_off:
        return _Cause("cut off", f"has a replica on {name} that cannot reach every other member")
    if replica.contact != "heard" or (fault and fault.kind == "adrift"):
        return _Cause("behind", f"has a replica on {name}, which is up, out of touch with its leader")
    return _Cause("behind", f"has a copy on {name} that is still catching up")


CHECK = Check(
    "group_degraded",
    title="A group is short of healthy replicas",
    fires_when="Warning: fewer healthy members than it should have, or Raft counts one that has left",
    topic="groups",
    rank=50,
    per_cluster=judge,
    follows_from=("lost quorum", "lost peer"),
)

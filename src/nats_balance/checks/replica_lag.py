"""A replica is far behind its leader."""

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import findings_by_stream, why_health_is_unknown
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.snapshot import Replica

REMEDY = (
    "If the lag does not shrink, check that server's disk speed, free space "
    "and network: a full follower stalls in silence."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    lagging = [
        c for c in cluster.replicated() if _furthest(c).lag > context.settings.replica_lag.max_operations
    ]
    return Verdict(
        findings_by_stream(lagging, "warning", _describe, REMEDY),
        why_health_is_unknown(cluster, context.domain.unnamed),
    )


def _furthest(cohort: Cohort) -> Replica:
    return max(cohort.groups[0].replicas, key=lambda replica: replica.lag)


def _describe(cohort: Cohort) -> tuple[str, float]:
    replica = _furthest(cohort)
    return f"has its replica on {replica.server} {replica.lag:,} operations behind", replica.lag


CHECK = Check("replica_lag", per_cluster=judge)

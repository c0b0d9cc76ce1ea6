"""A stream or consumer has fewer healthy members than it should."""

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import findings_by_stream, why_health_is_unknown
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.snapshot import quorum
from nats_balance.text import listing

REMEDY = (
    "Bring the missing server back; NATS does not replace a dead replica. "
    "`nats-balance what-if` shows what one more loss would stop."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    degraded = [cohort for cohort in cluster.replicated() if cohort.state == "degraded"]
    return Verdict(
        findings_by_stream(degraded, "warning", _describe, REMEDY),
        why_health_is_unknown(cluster, context.domain.unnamed),
    )


def _describe(cohort: Cohort) -> tuple[str, float]:
    healthy = cohort.healthy or frozenset()
    sick = [member for member in cohort.members if member not in healthy]
    cause = f"not {listing(sick)}" if sick else "a replica was dropped and not replaced"
    if len(healthy) < quorum(cohort.voters):
        cause += ". That is short of a quorum"
    streams_first = 0.5 if cohort.kind == "stream" else 0
    weight = cohort.size - len(healthy) + streams_first
    return f"has {len(healthy)} of {cohort.size} members healthy: {cause}", weight


CHECK = Check("group_degraded", per_cluster=judge)

"""A stream or consumer has no leader."""

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import findings_by_stream, why_groups_may_hide
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.text import listing

REMEDY = "An election takes seconds. If this lasts, bring back a majority of the group's servers."


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    ready = {server.name for server in cluster.ready}

    def describe(cohort: Cohort) -> tuple[str, float]:
        away = [member for member in cohort.members if member not in ready]
        missing = f"; no data from {listing(away)}" if away else ""
        return f"has no leader among {listing(cohort.members)}{missing}", float(cohort.kind == "stream")

    leaderless = [cohort for cohort in cluster.replicated() if cohort.state == "leaderless"]
    return Verdict(
        findings_by_stream(leaderless, "critical", describe, REMEDY),
        why_groups_may_hide(cluster, context.domain.unnamed),
    )


CHECK = Check("group_leaderless", per_cluster=judge)

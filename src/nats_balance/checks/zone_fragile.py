"""Losing one zone would cost some group its quorum."""

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.outage import keeps_quorum
from nats_balance.checks.groups import findings_by_stream, why_health_is_unknown
from nats_balance.checks.model import Check, Context, Finding, Verdict

REMEDY = (
    "Bring back any server that is down. If none is, move a replica to another zone, "
    "and set unique_tag so that new streams spread. `nats-balance what-if` lists every group."
)
META_REMEDY = "With every server up, no zone should hold half of the meta group."


def applies(context: Context) -> bool:
    return any(server.zone for server in context.domain.members.values())


def judge(context: Context, cluster: ClusterFacts) -> Verdict | None:
    domain = context.domain
    own_zones = {server.zone for server in cluster.members}
    if own_zones == {""}:
        return None
    if "" in own_zones or len(cluster.absent) > len(cluster.members) - len(cluster.ready):
        return Verdict(unknown="the zone of some servers is not known")
    if len(own_zones) < context.settings.zone_fragile.min_zones:
        return None
    if any(domain.vouched_for(name) for name in cluster.absent):
        return Verdict(unknown=cluster.why_partial)
    members = {zone: [s.name for s in domain.members.values() if s.zone == zone] for zone in own_zones}

    def fatal_zones(cohort: Cohort) -> list[str]:
        if not keeps_quorum(cohort, domain, ()):
            return []
        return [zone for zone in sorted(own_zones) if not keeps_quorum(cohort, domain, members[zone])]

    def describe(cohort: Cohort) -> tuple[str, float]:
        return f"would lose its quorum with zone {' or '.join(fatal_zones(cohort))}", float(
            cohort.kind == "stream"
        )

    findings = findings_by_stream(filter(fatal_zones, cluster.replicated()), "warning", describe, REMEDY)
    if domain.meta and fatal_zones(domain.meta):
        findings.append(
            Finding(
                severity="warning",
                message=f"The meta group {describe(domain.meta)[0]}.",
                remedy=META_REMEDY,
                weight=2,
                kind="meta",
            )
        )
    return Verdict(findings, why_health_is_unknown(cluster, domain.unnamed))


CHECK = Check("zone_fragile", per_cluster=judge, applies=applies)

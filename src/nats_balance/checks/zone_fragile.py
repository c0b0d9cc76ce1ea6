"""Losing one zone would cost some group its quorum."""

from nats_balance.analysis.causes import causes_in
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.outage import keeps_quorum
from nats_balance.checks.groups import GroupFault, findings_by_stream, why_health_is_unknown
from nats_balance.checks.model import Check, Context, Finding, Origin, Verdict
from nats_balance.checks.origins import origins_if_all
from nats_balance.model.snapshot import quorum

REMEDY = (
    "Bring back any server that is down. If none is, move a replica to another zone, "
    "and set unique_tag so that new streams spread."
)
META_REMEDY = (
    "Bring back any server that is down. If none is, spread the servers so that no zone has half of them."
)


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
    if any(domain.may_be_well(name) for name in cluster.absent):
        return Verdict(unknown=cluster.why_partial)
    members = {zone: [s.name for s in domain.members.values() if s.zone == zone] for zone in own_zones}

    def fatal_zones(cohort: Cohort) -> list[str]:
        if not keeps_quorum(cohort, domain, ()):
            return []
        return [zone for zone in sorted(own_zones) if keeps_quorum(cohort, domain, members[zone]) is False]

    def words(cohort: Cohort) -> str:
        return f"would lose its quorum without zone {' or '.join(fatal_zones(cohort))}"

    def origins(cohort: Cohort) -> tuple[Origin, ...]:
        """Its unhealthy members, unless it would be fragile with all of them."""
        for zone in fatal_zones(cohort):
            if len(set(cohort.members).difference(members[zone])) < quorum(cohort.voters):
                return ()
        check = "meta_peer_lost" if cohort.kind == "meta" else "group_degraded"
        return origins_if_all(Origin(check, cause.server) for cause in causes_in(cohort, domain))

    findings = findings_by_stream(
        GroupFault(
            cohort,
            "warning",
            words(cohort),
            REMEDY,
            weight=1 if cohort.kind == "stream" else 0,
            explained_by=origins(cohort),
        )
        for cohort in cluster.replicated()
        if fatal_zones(cohort)
    )
    if domain.meta and fatal_zones(domain.meta):
        findings.append(
            Finding(
                severity="warning",
                message=f"The meta group {words(domain.meta)}.",
                remedy=META_REMEDY,
                weight=2,
                kind="meta",
                explained_by=origins(domain.meta),
            )
        )
    unknown = why_health_is_unknown(cluster, domain.unnamed)
    # A group that has no quorum to lose gives no finding, and may be as fragile as before when it is back.
    judged = [*cluster.replicated(), *filter(None, [domain.meta])]
    all_have_quorum = all(keeps_quorum(cohort, domain, ()) for cohort in judged)
    return Verdict(findings, unknown, conclusive=not unknown and all_have_quorum)


CHECK = Check(
    "zone_fragile",
    title="One zone holds a quorum",
    fires_when="Warning: with 3 or more zones, losing one would cost a group or the meta group its quorum",
    topic="groups",
    rank=70,
    per_cluster=judge,
    applies=applies,
    follows_from=("lost quorum", "lost peer"),
)

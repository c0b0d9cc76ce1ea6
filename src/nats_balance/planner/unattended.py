"""The plan of a run that nobody watches: leaders only, and only where a balance check warns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.checks import leader_colocation, leader_imbalance, load_imbalance
from nats_balance.checks.model import Context, Finding
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.plan import Plan, add_leader_moves, finished


def plan_unattended(
    snapshot: Snapshot,
    domains: Sequence[DomainFacts],
    left_out: Collection[Asset],
    rates: Mapping[Asset, float] | None,
) -> Plan:
    """Plan around the streams in `left_out` and their consumers. With `rates`, by load."""
    plan = Plan(notes=list(snapshot.notices))
    for domain in domains:
        for cluster in domain.clusters:
            findings = _balance_findings(Context(snapshot, domain, cluster.settings, None), cluster, rates)
            warnings = [finding for finding in findings if finding.severity == "warning"]
            if cluster.clustered and warnings:
                # Consumers come and go, so they are always a little uneven, and would move at every run.
                consumers_stay = rates is None and all(finding.kind == "stream" for finding in warnings)
                cohorts = [part for own in cluster.cohorts for part in _split(own, left_out, consumers_stay)]
                add_leader_moves(plan, replace(cluster, cohorts=cohorts), set(), rates)
    return finished(plan, snapshot)


def _balance_findings(
    context: Context, cluster: ClusterFacts, rates: Mapping[Asset, float] | None
) -> Iterator[Finding]:
    if context.settings.leader_imbalance.enabled:
        yield from leader_imbalance.judge(context, cluster).findings
    if context.settings.leader_colocation.enabled:
        yield from leader_colocation.judge(context, cluster).findings
    if context.settings.load_imbalance.enabled and rates is not None and cluster.balance:
        yield from load_imbalance.findings_at(cluster, rates)


def _split(cohort: Cohort, left_out: Collection[Asset], consumers_stay: bool) -> Iterator[Cohort]:
    if consumers_stay and cohort.kind == "consumer":
        yield replace(cohort, is_pinned=True)
        return
    for is_pinned in (False, True):
        if groups := [group for group in cohort.groups if (group.asset.parent in left_out) == is_pinned]:
            yield replace(cohort, groups=groups, is_pinned=is_pinned)

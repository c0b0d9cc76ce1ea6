"""Shared by the checks that report on groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.outage import count_groups
from nats_balance.checks.model import Finding, Severity
from nats_balance.text import count, listing


def findings_by_stream(
    cohorts: Iterable[Cohort],
    severity: Severity,
    describe: Callable[[Cohort], tuple[str, float]],
    remedy: str,
) -> list[Finding]:
    """One finding a stream, and one for all its consumers. `describe` says what is wrong, and how badly."""
    affected: dict[tuple[str, str, str], list[tuple[float, str, str]]] = defaultdict(list)
    for cohort in cohorts:
        fault, weight = describe(cohort)
        for group in cohort.groups:
            affected[group.asset.account, group.asset.stream, cohort.kind].append(
                (weight, group.asset.consumer, fault)
            )
    findings = []
    for (account, stream, kind), faults in affected.items():
        weight, consumer, fault = max(faults)
        message = f"Stream {account}/{stream} {fault}."
        if consumer:
            others = f" It is one of {len(faults):,} such consumers there." if len(faults) > 1 else ""
            message = f"Consumer {account}/{stream}/{consumer} {fault}.{others}"
        findings.append(
            Finding(
                severity=severity,
                message=message,
                remedy=remedy,
                weight=weight,
                account=account,
                stream=stream,
                kind=kind,
            )
        )
    return findings


def why_groups_may_hide(cluster: ClusterFacts, unnamed: int) -> str:
    """A replicated group has two members or more, so one absent server hides none."""
    return cluster.why_partial if len(cluster.absent) > 1 or unnamed > 1 or not cluster.ready else ""


def why_health_is_unknown(cluster: ClusterFacts, unnamed: int) -> str:
    unasked = [cohort for cohort in cluster.replicated() if cohort.state is None]
    if unasked:
        return (
            f"no view of {count(count_groups(unasked), 'group')} from their leaders: "
            f"{listing(sorted({str(c.leader) for c in unasked}))}"
        )
    return why_groups_may_hide(cluster, unnamed)

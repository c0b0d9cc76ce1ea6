"""Shared by the checks that report on groups."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.outage import count_groups
from nats_balance.checks.model import STATUSES, Context, Finding, Origin, Severity
from nats_balance.checks.origins import origins_if_all
from nats_balance.checks.remedies import for_stream
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import Asset, Server, Symptom, SymptomKind


class GroupFault(NamedTuple):
    """What is wrong with each group of a cohort."""

    cohort: Cohort
    severity: Severity
    words: str
    """They continue a sentence that starts with the group."""
    remedy: str
    weight: float
    server: str | None = None
    """The one that is at fault."""
    explained_by: tuple[Origin, ...] = ()
    value: float | None = None


def findings_by_stream(faults: Iterable[GroupFault]) -> list[Finding]:
    """For each server at fault: one finding a stream, and one for all its consumers."""
    affected: dict[tuple[str, str, str, str | None], list[tuple[GroupFault, Asset]]] = defaultdict(list)
    for fault in faults:
        for group in fault.cohort.groups:
            asset = group.asset
            affected[asset.account, asset.stream, fault.cohort.kind, fault.server].append((fault, asset))
    findings = []
    for alike in affected.values():
        fault, asset = max(alike, key=lambda pair: (pair[0].weight, pair[1]))
        finding = about(asset, fault.severity, fault.words, fault.remedy, fault.server)
        finding = replace(finding, weight=fault.weight, explained_by=fault.explained_by, value=fault.value)
        findings.append(_speaking_for(finding, [own.explained_by for own, _ in alike]))
    return findings


def _speaking_for(finding: Finding, origins: list[tuple[Origin, ...]]) -> Finding:
    """`origins` has those of each finding with these labels, its own included."""
    if len(origins) == 1:
        return finding
    others = f"The stream has {count(len(origins) - 1, 'more consumer')} with such a fault."
    if finding.kind != "consumer":
        others = f"The check found {count(len(origins) - 1, 'more fault')} of this kind in it."
    return replace(
        finding,
        message=f"{finding.message} {others}",
        groups=len(origins) if finding.kind == "consumer" else 1,
        explained_by=origins_if_all(origin for own in origins for origin in own or [None]),
    )


def why_groups_may_hide(cluster: ClusterFacts, unnamed: int) -> str:
    """A replicated group has two members or more, so one absent server hides none."""
    return cluster.why_partial if len(cluster.absent) > 1 or unnamed > 1 or not cluster.ready else ""


def why_health_is_unknown(cluster: ClusterFacts, unnamed: int) -> str:
    unjudged = [cohort for cohort in cluster.replicated() if cohort.state is None]
    if unasked := [cohort for cohort in unjudged if cohort.healthy is None]:
        return (
            f"{count(count_groups(unasked), 'group')} can be judged only by the leader, and there is no data "
            f"from {listing(sorted({str(c.leader) for c in unasked}))}"
        )
    if unjudged:
        servers = sorted({name for cohort in unjudged for name in cohort.unsure})
        return f"the copies on {listing(servers)} are not yet confirmed"
    return why_groups_may_hide(cluster, unnamed)


def sees_every_group(context: Context, cluster: ClusterFacts) -> bool:
    """No replicated group can hide, or the exporter has watched every member and misses none."""
    if not why_groups_may_hide(cluster, context.domain.unnamed):
        return True
    if (
        not context.history
        or context.domain.unnamed
        or unwatched_members(context)
        or not all(server.id for server in context.domain.members.values())
    ):
        return False
    return all(stream.size == 1 for stream in cluster.own(context.history.streams.vanished))


def unwatched_members(context: Context) -> dict[str, str]:
    """Return those that are down and may hold streams which the history lacks, with why."""
    unwatched = context.history.unwatched_members if context.history else {}
    return {name: why for (domain, name), why in unwatched.items() if domain == context.domain.name}


def fully_judged_servers(cluster: ClusterFacts) -> set[str]:
    """Each of their replicas is known to be healthy or known not to be."""
    in_doubt: set[str] = set()
    for cohort in cluster.replicated():
        in_doubt.update(cohort.members if cohort.healthy is None else cohort.unsure)
    return cluster.ready_names - in_doubt


def symptoms_in(context: Context, cluster: ClusterFacts, kind: SymptomKind) -> list[Symptom]:
    return [
        symptom
        for symptom in context.domain.record.symptoms
        if symptom.kind == kind and context.domain.cluster_of(symptom.server) == cluster.name
    ]


def why_unconfirmed(symptoms: Iterable[Symptom]) -> str:
    assets = dict.fromkeys(symptom.asset for symptom in symptoms if not symptom.confirmed)
    return f"{listing(assets, 3)} must be watched for longer" if assets else ""


def why_unread(servers: Iterable[Server], *pages: str) -> str:
    for server in servers:
        for page in pages:
            if (unread := server.unread.get(page)) and not unread.refused:
                return f"/{page.split()[0]} of {server.name} gave no usable answer ({unread.why})"
    return ""


def one_for_each_label_set(findings: Iterable[Finding]) -> list[Finding]:
    """A stream's consumers share their labels, so the worst of them speaks for all."""
    alike: dict[tuple[str | None, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[finding.labels].append(finding)
    merged = []
    for same in alike.values():
        worst = max(same, key=lambda finding: (STATUSES.index(finding.severity), finding.weight))
        merged.append(_speaking_for(worst, [finding.explained_by for finding in same]))
    return merged


def about(
    asset: Asset,
    severity: Severity,
    fault: str,
    remedy: str,
    server: str | None = None,
    explained_by: tuple[Origin, ...] = (),
    value: float | None = None,
) -> Finding:
    """`fault` continues a sentence that starts with the asset. Commands get the name of its stream."""
    return Finding(
        severity=severity,
        message=f"{asset.kind.capitalize()} {asset} {fault}.",
        remedy=for_stream(remedy, asset),
        explained_by=explained_by,
        value=value,
        weight=0 if asset.consumer else 1,
        server_name=server,
        account=asset.account,
        stream=asset.stream,
        kind=asset.kind,
    )

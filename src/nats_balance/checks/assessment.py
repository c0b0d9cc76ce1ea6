"""Runs every check on a snapshot."""

from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module

from msgspec.structs import replace

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.outage import Loss, single_losses
from nats_balance.checks.model import STATUSES, Check, Context, Finding, Status, Verdict, worst
from nats_balance.config.checks import Checks
from nats_balance.history.past import Past
from nats_balance.snapshot import Domain, Snapshot

CHECKS: tuple[Check, ...] = tuple(
    import_module(f"nats_balance.checks.{item.name}").CHECK for item in fields(Checks)
)
"""The config's list of checks is the only one."""


@dataclass(frozen=True)
class Result:
    check: str
    domain: str
    cluster: str | None
    """None where the whole domain was judged."""
    status: Status
    findings: list[Finding]
    unknown: str


@dataclass(frozen=True)
class Assessment:
    snapshot: Snapshot
    domains: list[DomainFacts]
    settings: Checks
    past: Past | None
    results: list[Result]

    @property
    def status(self) -> Status:
        blind = not self.domains or any(not domain.answering for domain in self.domains)
        return worst(["unknown" if blind else "ok", *(result.status for result in self.results)])

    @property
    def clusters(self) -> list[ClusterFacts]:
        return [cluster for domain in self.domains for cluster in domain.clusters]

    @cached_property
    def losses(self) -> list[Loss]:
        return [loss for domain in self.domains for loss in single_losses(domain)]

    def findings(self, check: str) -> list[Finding]:
        """Worst first."""
        found = [finding for result in self.results if result.check == check for finding in result.findings]
        return sorted(found, key=lambda f: (-STATUSES.index(f.severity), -f.weight, f.message))


def assess(
    snapshot: Snapshot, domains: list[DomainFacts], settings: Checks, past: Past | None = None
) -> Assessment:
    nothing_known = [DomainFacts(Domain("", clustered=True), {}, None, [], [])]
    results = [
        result
        for check in CHECKS
        if getattr(settings, check.id).enabled
        for domain in domains or nothing_known
        for result in _run(check, Context(snapshot, domain, settings, past))
    ]
    return Assessment(snapshot, domains, settings, past, results)


def _run(check: Check, context: Context) -> list[Result]:
    domain = context.domain
    if not (domain.record.clustered or check.standalone) or not check.applies(context):
        return []
    blind = _why_blind(context)
    verdicts: dict[str | None, Verdict | None] = {}
    if check.per_cluster:
        verdicts = {
            c.name: Verdict(unknown=blind) if blind else check.per_cluster(context, c)
            for c in domain.clusters
        }
        verdicts = verdicts or {"": Verdict(unknown=blind or "no member answers")}
    elif check.per_domain:
        # A whole leaf domain can be down while others answer; then its members' absence is news.
        others_answer = (
            check.id == "server_unreachable"
            and domain.members
            and any(s.answered for s in context.snapshot.servers)
        )
        verdicts = {
            None: Verdict(unknown=blind) if blind and not others_answer else check.per_domain(context)
        }
    return [
        Result(
            check.id,
            domain.name,
            cluster,
            verdict.status,
            [_placed(f, domain.name, cluster) for f in verdict.findings],
            verdict.unknown,
        )
        for cluster, verdict in verdicts.items()
        if verdict is not None
    ]


def _why_blind(context: Context) -> str:
    if context.domain.record.conflict:
        return "the targets reach unrelated systems"
    if context.domain.answering:
        return ""
    if not context.domain.members and context.snapshot.servers:
        return "no server that answers has JetStream enabled"
    return "no server answers"


def _placed(finding: Finding, domain: str, cluster: str | None) -> Finding:
    if cluster is None:
        return replace(finding, domain=domain)
    return replace(finding, domain=domain or None, nats_cluster=cluster)

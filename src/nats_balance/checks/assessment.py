"""Runs every check on a snapshot."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module

from msgspec.structs import replace

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.load import ServerLoad, server_loads
from nats_balance.analysis.outage import Loss, single_losses
from nats_balance.checks.model import STATUSES, Check, Context, Finding, Status, Verdict, worst
from nats_balance.common.failures import Failed, Failures
from nats_balance.common.text import listing
from nats_balance.config.checks import Checks
from nats_balance.history.summary import HistorySummary
from nats_balance.model.snapshot import Asset, Domain, ServerName, Snapshot, why_in_doubt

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
    conclusive: bool = False
    """A fault that is not among the findings has ended, or never was."""
    sure_of_servers: Collection[str] = ()
    sure_of_accounts: Collection[str] = ()


@dataclass(frozen=True)
class Assessment:
    snapshot: Snapshot
    domains: list[DomainFacts]
    settings: Checks
    history: HistorySummary | None
    results: list[Result]
    notices: list[str]
    """Which checks are left out for want of something, and what to allow."""
    failures: list[Failed]

    @property
    def nothing_answers(self) -> bool:
        targets = self.snapshot.targets
        return bool(targets) and not any(status.up for status in targets)

    @property
    def status(self) -> Status:
        # What happened earlier must not make a total outage look like a mere warning.
        if self.nothing_answers:
            return "unknown"
        blind = not self.domains or any(not each.answering or each.record.doubts for each in self.domains)
        return worst(["unknown" if blind else "ok", *(result.status for result in self.results)])

    @property
    def clusters(self) -> list[ClusterFacts]:
        return [cluster for domain in self.domains for cluster in domain.clusters]

    @cached_property
    def losses(self) -> list[Loss]:
        return [loss for domain in self.domains for loss in single_losses(domain)]

    @cached_property
    def loads(self) -> dict[ServerName, ServerLoad]:
        """Since the poll before, for the servers of which that is known."""
        if self.history is None:
            return {}
        rates = self.history.rates
        return {
            ServerName(cluster.domain, name): load
            for cluster in self.clusters
            for name, load in server_loads(cluster, rates.latest, rates.delivered).items()
            if (cluster.domain, name) in rates.measured
        }

    def rate_of(self, asset: Asset) -> float | None:
        return self.history.rates.latest.get(asset) if self.history else None

    def findings(self, check: str) -> list[Finding]:
        """Worst first."""
        found = [finding for result in self.results if result.check == check for finding in result.findings]
        return sorted(found, key=lambda f: (-STATUSES.index(f.severity), -f.weight, f.message))


def assess(
    snapshot: Snapshot,
    domains: list[DomainFacts],
    settings: Checks,
    history: HistorySummary | None = None,
    history_failed: bool = False,
) -> Assessment:
    nothing_known = [DomainFacts(Domain("", clustered=True), {}, None, [], [])]
    results: list[Result] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    failures = Failures()
    for check in CHECKS:
        if not getattr(settings, check.id).enabled:
            continue
        for domain in domains or nothing_known:
            context = Context(snapshot, domain, settings, history)
            found = _failed(check, domain)
            if not (history_failed and (check.needs_history or check.uses_history or check.memory(settings))):
                with failures.contained(f"check {check.id}"):
                    found = _run(check, context)
            if found and (reason := _why_left_out(check, context)):
                found = [result for result in found if result.findings]
                left_out[reason].append(check.id)
            results += found
    notices = [
        f"Left out {listing(dict.fromkeys(checks), 10)}: {reason}." for reason, checks in left_out.items()
    ]
    if history and history.why_runs_are_unknown and any(domain.record.clustered for domain in domains):
        notices.append(
            f"Left out the runs of `apply`, so their elections count: {history.why_runs_are_unknown}."
        )
    if doubts := why_in_doubt(snapshot.doubts):
        notices.append(f"This is not certain: {doubts}. Ask again.")
    return Assessment(snapshot, domains, settings, history, results, notices, failures.take())


def _failed(check: Check, domain: DomainFacts) -> list[Result]:
    scopes: list[str | None] = [None]
    if check.per_cluster:
        scopes = [cluster.name for cluster in domain.clusters] or [""]
    return [
        Result(check.id, domain.name, scope, "unknown", [], "it failed inside nats-balance; see the log")
        for scope in scopes
    ]


def _why_left_out(check: Check, context: Context) -> str:
    for server in context.domain.members.values():
        for page in check.needs_pages:
            if (unread := server.unread.get(page)) and unread.refused:
                return unread.why
    return ""


def _run(check: Check, context: Context) -> list[Result]:
    domain = context.domain
    if not _applies(check, context):
        return []
    blind = _why_blind(context)
    if check.judges_silent_domains and domain.members and any(s.answered for s in context.snapshot.servers):
        blind = ""

    def verdict_of(judge: Callable[..., Verdict | None], *cluster: ClusterFacts) -> Verdict | None:
        if not blind:
            return judge(context, *cluster)
        past = judge(context, *cluster) if check.tells_the_past else None
        return Verdict(past.findings if past else (), unknown=blind)

    verdicts: dict[str | None, Verdict | None] = {}
    if check.per_cluster:
        for cluster in domain.clusters:
            verdicts[cluster.name] = verdict_of(check.per_cluster, cluster)
        if not domain.clusters:
            verdicts[""] = Verdict(unknown=blind or "no member answers")
    elif check.per_domain:
        verdicts[None] = verdict_of(check.per_domain)
    memory, history = check.memory(context.settings), context.history
    remembers = not memory or (history is not None and history.now - history.began >= memory)
    return [
        Result(
            check.id,
            domain.name,
            cluster,
            verdict.status,
            [_placed(finding, domain.name, cluster) for finding in verdict.findings],
            verdict.unknown,
            conclusive=remembers and verdict.is_conclusive,
            sure_of_servers=verdict.sure_of_servers if remembers else (),
            sure_of_accounts=verdict.sure_of_accounts if remembers else (),
        )
        for cluster, verdict in verdicts.items()
        if verdict is not None
    ]


def _applies(check: Check, context: Context) -> bool:
    if check.needs_history and context.history is None:
        return False
    return (context.domain.record.clustered or check.standalone) and check.applies(context)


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

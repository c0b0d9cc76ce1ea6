"""What one reading of the cluster gives."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.common.shell import runbook
from nats_balance.history.summary import HistorySummary
from nats_balance.model.snapshot import Asset, Group, Snapshot, why_in_doubt

_REST_PER_BUSY_SECOND = 4


# Python 3.11's asyncio.run() makes a repr of its result, which takes 40 MiB more for 200 servers.
@dataclass(frozen=True, repr=False)
class ClusterState:
    snapshot: Snapshot
    domains: list[DomainFacts]
    is_confirmed: bool = False
    """All that looked wrong was followed up until it had ended or lasted."""
    history: HistorySummary | None = None
    """None if the reader keeps none, or if updating it failed."""
    errors: Counter[str] = field(default_factory=Counter)
    """By reason."""
    problems: tuple[str, ...] = ()
    """Faults that cost no server's data."""
    polling_seconds: float = 0
    """How long its polls took, without the pauses between them."""
    began: float = 0
    """When the first of them did."""
    busy_seconds: float = 0
    """Like `polling_seconds`, without the timeouts, in which a server that hangs was only waited for."""

    @property
    def rest_seconds(self) -> float:
        """How long to pause before the next reading, so that a large system's servers are not kept busy."""
        return self.busy_seconds * _REST_PER_BUSY_SECOND

    def domain_of(self, asset: Asset) -> DomainFacts | None:
        return next((domain for domain in self.domains if domain.name == asset.domain), None)

    def cluster_of(self, group: Group) -> ClusterFacts | None:
        domain = self.domain_of(group.asset)
        return next((own for own in domain.clusters if own.name == group.cluster), None) if domain else None

    def is_ready(self, asset: Asset, server: str) -> bool:
        domain = self.domain_of(asset)
        return bool(domain and server in domain.members and domain.members[server].state == "ready")

    def group(self, asset: Asset) -> Group | None:
        return next((group for group in self.family(asset.parent) if group.asset == asset), None)

    def family(self, stream: Asset) -> list[Group]:
        """Return the stream and its consumers."""
        return [group for group, _ in self._families.get((stream.domain, stream.account, stream.stream), ())]

    def why_incomplete(self, stream: Asset, damaged: Collection[str] = ()) -> str:
        """Say what the stream or a consumer of it lacks. Empty if each has just its members, all healthy.

        The copies on the servers in `damaged` need not be.
        """
        family = self._families.get((stream.domain, stream.account, stream.stream), ())
        own, domain = self.group(stream), self.domain_of(stream)
        if own is None or domain is None:
            return f"no server lists {stream}"
        for group, cohort in family:
            if not group.reported_by_leader:
                return f"{group.asset} has no leader"
            if unhealthy := sorted(set(group.members) - (cohort.healthy or set()) - set(damaged)):
                return f"the copy of {group.asset} on {unhealthy[0]} is not complete"
            if group.raft_size:
                return f"{group.asset} still counts a member that has left; see {runbook('group_degraded')}"
            if group.move or len(group.members) != group.size or set(group.members) - set(own.members):
                return f"the members of {group.asset} are still changing"
        for symptom in domain.record.symptoms:
            if symptom.kind == "not_running" and symptom.asset.parent == stream:
                return f"{symptom.server} does not run {symptom.asset}"
        return why_in_doubt(doubt for doubt in domain.record.doubts if doubt.asset.parent == stream)

    @cached_property
    def _families(self) -> dict[tuple[str, str, str], list[tuple[Group, Cohort]]]:
        families = defaultdict(list)
        for cohort in (cohort for domain in self.domains for cohort in domain.cohorts):
            for group in cohort.groups:
                families[group.asset.domain, group.asset.account, group.asset.stream].append((group, cohort))
        return families

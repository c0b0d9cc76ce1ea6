"""One poll, arranged for the questions that a task asks."""

from collections import defaultdict
from functools import cached_property

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts, analyse
from nats_balance.config.checks import Checks
from nats_balance.model.snapshot import Asset, Group, Snapshot


class Look:
    def __init__(self, snapshot: Snapshot, settings: Checks, is_sure: bool = True) -> None:
        self.snapshot, self.domains = snapshot, analyse(snapshot, settings)
        self.is_sure = is_sure
        """Every suspicion was followed up until it was over, or had lasted."""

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
        """The stream and its consumers."""
        return [group for group, _ in self._families.get((stream.domain, stream.account, stream.stream), ())]

    def why_incomplete(self, stream: Asset) -> str:
        """Empty if it and its consumers have just the members that they should, and all are healthy."""
        family = self._families.get((stream.domain, stream.account, stream.stream), ())
        own, domain = self.group(stream), self.domain_of(stream)
        if own is None or domain is None:
            return f"no server lists {stream}"
        for group, cohort in family:
            if not group.reported_by_leader:
                return f"{group.asset} has no leader"
            if unwell := sorted(set(group.members) - (cohort.healthy or set())):
                return f"the copy of {group.asset} on {unwell[0]} is not whole"
            if group.raft_size:
                return f"{group.asset} still counts a member that has left; see the runbook group_degraded"
            if group.move or len(group.members) != group.size or set(group.members) - set(own.members):
                return f"the members of {group.asset} are still changing"
        for symptom in domain.record.symptoms:
            if symptom.kind == "not_running" and symptom.asset.parent == stream:
                return f"{symptom.server} does not run {symptom.asset}"
        return ""

    @cached_property
    def _families(self) -> dict[tuple[str, str, str], list[tuple[Group, Cohort]]]:
        families = defaultdict(list)
        for cohort in (cohort for domain in self.domains for cohort in domain.cohorts):
            for group in cohort.groups:
                families[group.asset.domain, group.asset.account, group.asset.stream].append((group, cohort))
        return families

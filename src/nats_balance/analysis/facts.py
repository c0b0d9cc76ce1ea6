"""A snapshot, arranged by domain and cluster, with each derived figure computed once."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from nats_balance.analysis.cohorts import Cohort, cohort_of, cohorts_by_domain
from nats_balance.analysis.colocation import Colocation, colocations
from nats_balance.analysis.leaders import LeaderSpread, leader_spread
from nats_balance.analysis.skew import skew
from nats_balance.config.checks import Checks
from nats_balance.snapshot import (
    ASSET_KINDS,
    STORAGES,
    Domain,
    Kind,
    Placement,
    Server,
    Snapshot,
    Storage,
    quorum,
)
from nats_balance.text import count, listing


@dataclass(frozen=True)
class Balance:
    """The figures that need every member's answer."""

    leaders: dict[Kind, LeaderSpread]
    replica_skew: dict[Kind, dict[str, float]]
    storage_skew: dict[Storage, dict[str, float]]
    colocations: list[Colocation]


@dataclass(frozen=True)
class ClusterFacts:
    domain: str
    name: str
    clustered: bool
    members: list[Server]
    cohorts: list[Cohort]
    placements: tuple[Placement, ...]
    absent: list[str]
    """Members without usable data, those whose cluster is not known included."""
    settings: Checks

    @property
    def ready(self) -> list[Server]:
        return [server for server in self.members if server.state == "ready"]

    def replicated(self, kind: Kind | None = None) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if cohort.replicated and kind in (None, cohort.kind)]

    @cached_property
    def led(self) -> Counter[tuple[str | None, Kind]]:
        led: Counter[tuple[str | None, Kind]] = Counter()
        for cohort in self.replicated():
            led[cohort.leader, cohort.kind] += len(cohort.groups)
        return led

    @cached_property
    def balance(self) -> Balance | None:
        if self.absent:
            return None
        names = [server.name for server in self.members]
        return Balance(
            {kind: leader_spread(names, self.replicated(kind)) for kind in ASSET_KINDS},
            {
                kind: skew({server.name: server.replicas[kind] for server in self.members})
                for kind in ASSET_KINDS
            },
            {
                storage: skew({server.name: server.storage[storage].used for server in self.members})
                for storage in STORAGES
            },
            colocations(
                self.replicated("stream"), self.replicated("consumer"), self.settings.leader_colocation
            ),
        )

    @property
    def why_partial(self) -> str:
        return f"no data from {listing(self.absent)}" if self.absent else ""


@dataclass(frozen=True)
class DomainFacts:
    record: Domain
    members: dict[str, Server]
    meta: Cohort | None
    cohorts: list[Cohort]
    clusters: list[ClusterFacts]

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def answering(self) -> bool:
        return any(server.answered for server in self.members.values())

    @property
    def not_ready(self) -> list[str]:
        return [name for name, server in self.members.items() if server.state != "ready"]

    @property
    def unnamed(self) -> int:
        """Meta peers that we only know from the group's size."""
        return self.meta.size - len(self.meta.members) if self.meta else 0

    def vouched_for(self, server: str) -> bool:
        """The meta leader sees it healthy."""
        return bool(self.meta and self.meta.healthy and server in self.meta.healthy)

    @property
    def fault_tolerance(self) -> int | None:
        meta = self.meta
        if meta is None:
            return None
        if meta.healthy is not None:
            return max(0, len(meta.healthy) - quorum(meta.size))
        could_vote = self.unnamed + sum(s.state in ("ready", "uncovered") for s in self.members.values())
        return 0 if meta.leader is None and could_vote <= quorum(meta.size) else None


def analyse(snapshot: Snapshot, settings: Checks) -> list[DomainFacts]:
    max_lag = settings.replica_lag.max_operations
    cohorts = cohorts_by_domain(snapshot.groups, max_lag)
    domains = []
    for record in snapshot.domains:
        members = {s.name: s for s in snapshot.servers if s.member and s.domain == record.name}
        meta = cohort_of([record.meta], max_lag) if record.meta else None
        domain = DomainFacts(record, members, meta, cohorts.get(record.name, []), [])
        domain.clusters.extend(_clusters(domain, snapshot.placements, settings))
        domains.append(domain)
    return domains


def _clusters(domain: DomainFacts, placements: tuple[Placement, ...], settings: Checks) -> list[ClusterFacts]:
    placed = [server for server in domain.members.values() if server.id or server.answered]
    # A member that never answered could be in any cluster that no group places it outside of.
    strangers = {name: "" for name, server in domain.members.items() if server not in placed}
    for cohort in domain.cohorts if strangers else ():
        strangers |= {member: cohort.cluster for member in cohort.members if member in strangers}
    clusters = []
    for name in sorted({server.cluster for server in placed}):
        members = [server for server in placed if server.cluster == name]
        absent = [server.name for server in members if server.state != "ready"]
        absent += [stranger for stranger, cluster in strangers.items() if cluster in ("", name)]
        absent += [count(domain.unnamed, "unnamed member")] if domain.unnamed else []
        cohorts = [cohort for cohort in domain.cohorts if cohort.cluster == name]
        clusters.append(
            ClusterFacts(
                domain.name, name, domain.record.clustered, members, cohorts, placements, absent, settings
            )
        )
    return clusters

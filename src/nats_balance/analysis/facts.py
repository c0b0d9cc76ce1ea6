"""A snapshot, arranged by domain and cluster, with each derived figure computed once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar, cast

from nats_balance.analysis.cohorts import Cohort, alike_by_domain, cohort_of
from nats_balance.analysis.colocation import Colocation, colocations
from nats_balance.analysis.health import cut_off
from nats_balance.analysis.leaders import LeaderSpread, leader_spread
from nats_balance.analysis.skew import skew
from nats_balance.common.text import count, listing
from nats_balance.config.checks import Checks
from nats_balance.model.snapshot import (
    ASSET_KINDS,
    STORAGES,
    Asset,
    Domain,
    Group,
    Kind,
    Server,
    ServerName,
    Snapshot,
    Storage,
    StreamConfig,
    Symptom,
    quorum,
)

T = TypeVar("T")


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
    stream_configs: tuple[StreamConfig, ...]
    absent: list[str]
    """Members without usable data, those whose cluster is not known included."""
    settings: Checks
    in_maintenance: frozenset[str]
    """Of the whole domain."""
    kept: dict[str, Any] = field(default_factory=dict)
    """For `until_next_full_poll`."""

    def until_next_full_poll(self, name: str, work_out: Callable[[], T]) -> T:
        """Work out a costly figure once. Quiet polls keep it: they have the same placement and leaders."""
        if name not in self.kept:
            self.kept[name] = work_out()
        return cast(T, self.kept[name])

    @property
    def ready(self) -> list[Server]:
        return [server for server in self.members if server.state == "ready"]

    @cached_property
    def ready_names(self) -> set[str]:
        return {server.name for server in self.ready}

    @property
    def balanced(self) -> list[Server]:
        """The members among which balance is judged."""
        return [server for server in self.members if not server.maintenance]

    def own(self, groups: Iterable[Group]) -> list[Group]:
        return [group for group in groups if (group.asset.domain, group.cluster) == (self.domain, self.name)]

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
        names = [server.name for server in self.balanced]
        if not names or not self.in_maintenance.issuperset(self.absent):
            return None
        streams = [cohort for cohort in self.replicated("stream") if cohort.leader in names]
        return Balance(
            {kind: leader_spread(names, self.replicated(kind)) for kind in ASSET_KINDS},
            {
                kind: skew({server.name: server.replicas[kind] for server in self.balanced})
                for kind in ASSET_KINDS
            },
            {
                storage: skew({server.name: server.storage[storage].used for server in self.balanced})
                for storage in STORAGES
            },
            self.until_next_full_poll(
                "colocations",
                lambda: colocations(streams, self.replicated("consumer"), self.settings.leader_colocation),
            ),
        )

    def balance_of(self, server: Server) -> Balance | None:
        return None if server.maintenance else self.balance

    @property
    def why_partial(self) -> str:
        return f"no data from {listing(self.absent)}" if self.absent else ""

    @property
    def why_leaders_are_unknown(self) -> str:
        leaderless = sum(len(cohort.groups) for cohort in self.replicated() if cohort.leader is None)
        return f"there is no leader in {count(leaderless, 'group')}" if leaderless else ""


@dataclass(frozen=True)
class DomainFacts:
    record: Domain
    members: dict[str, Server]
    meta: Cohort | None
    cohorts: list[Cohort]
    clusters: list[ClusterFacts]
    outsiders: Sequence[Server] = ()
    """They run JetStream in this domain, and are no members of its meta group."""

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def answering(self) -> bool:
        return any(server.answered for server in self.members.values()) or bool(self.meta and self.outsiders)

    @property
    def not_ready(self) -> list[str]:
        return [name for name, server in self.members.items() if server.state != "ready"]

    @property
    def unnamed(self) -> int:
        """Meta peers that we only know from the group's size."""
        return self.meta.size - len(self.meta.members) if self.meta else 0

    @property
    def expects_strangers(self) -> bool:
        """With no leader, the meta group's size counts members that no server names or has a route to."""
        if not self.meta or self.meta.leader or not self.unnamed or self.not_ready:
            return False
        return all(server.connected_servers == len(self.members) - 1 for server in self.members.values())

    @property
    def is_upgrading_from_2_10(self) -> bool:
        """A newer follower then keeps the acknowledged messages that an old leader removes."""
        releases = [server.release for server in self.members.values() if server.release]
        return bool(releases) and min(releases) < (2, 11) <= max(releases)

    @property
    def moving_streams(self) -> list[Group]:
        cohorts = [cohort for cohort in self.cohorts if cohort.kind == "stream" and cohort.sample.move]
        return sorted((group for cohort in cohorts for group in cohort.groups), key=lambda group: group.asset)

    @cached_property
    def symptoms_by_asset(self) -> dict[Asset, list[Symptom]]:
        found = defaultdict(list)
        for symptom in self.record.symptoms:
            found[symptom.asset].append(symptom)
        return dict(found)

    @cached_property
    def expired_accounts(self) -> set[str]:
        return {each.asset.account for each in self.record.symptoms if each.kind == "account_expired"}

    @cached_property
    def accepted_and_unhealthy(self) -> set[Asset]:
        """The accepted streams that would otherwise block. An operation leaves them where they are."""
        unhealthy = (cohort for cohort in self.cohorts if self.record.accepted and cohort.state != "healthy")
        streams = {group.asset.parent for cohort in unhealthy for group in cohort.groups}
        return streams.intersection(self.record.accepted)

    def cluster_of(self, server: str) -> str:
        """For a member that has never answered, the cluster of the groups that name it."""
        if server in self.members and self.members[server].cluster:
            return self.members[server].cluster
        return next((cohort.cluster for cohort in self.cohorts if server in cohort.members), "")

    def healthy_in_meta(self, server: str) -> bool:
        return bool(self.meta and self.meta.healthy and server in self.meta.healthy)

    def may_be_well(self, server: str) -> bool:
        """The meta leader has not missed it, at least not yet."""
        return self.healthy_in_meta(server) or bool(self.meta and server in self.meta.unsure)

    @property
    def meta_peers_healthy(self) -> int | None:
        meta = self.meta
        return None if meta is None or meta.healthy is None or meta.unsure else len(meta.healthy)

    def voters(self, names: Iterable[str]) -> set[str]:
        """An observer votes through a leaf link that we cannot see, so the meta group cannot count on it."""
        return {name for name in names if not (name in self.members and self.members[name].observer)}

    @property
    def fault_tolerance(self) -> int | None:
        meta = self.meta
        if meta is None:
            return None
        if meta.healthy is not None:
            cuts = self.record.confirmed_cuts
            hopeful = self.voters(meta.healthy | meta.unsure)
            spare = max(0, len(hopeful - cut_off(hopeful, cuts, meta.leader)) - quorum(meta.size))
            return None if spare and meta.unsure else spare
        could_vote = self.unnamed + sum(s.state in ("ready", "uncovered") for s in self.members.values())
        return 0 if meta.leader is None and could_vote <= quorum(meta.size) else None


def absent_names(domains: Iterable[DomainFacts]) -> list[str]:
    return [name for domain in domains for name in domain.not_ready]


def absent_members(domains: Iterable[DomainFacts]) -> set[ServerName]:
    return {ServerName(domain.name, name) for domain in domains for name in domain.not_ready}


def analyse(snapshot: Snapshot, settings: Checks, kept: Sequence[DomainFacts] = ()) -> list[DomainFacts]:
    """For a quiet poll, whose streams come first, `kept` has the consumers as the poll before found them."""
    earlier = {domain.name: domain for domain in kept}
    groups = takewhile(lambda group: not group.asset.consumer, snapshot.groups) if kept else snapshot.groups
    max_lag = settings.replica_lag.max_operations
    alike = alike_by_domain(groups)
    domains = []
    for record in snapshot.domains:
        members = {s.name: s for s in snapshot.servers if s.member and s.domain == record.name}
        # A missing route has its own check, and must not read as two lost peers.
        meta = cohort_of([record.meta], members, (), max_lag) if record.meta else None
        cuts = record.confirmed_cuts
        cohorts = [cohort_of(own, members, cuts, max_lag) for own in alike.get(record.name, ())]
        before = earlier.get(record.name)
        cohorts += [cohort for cohort in before.cohorts if cohort.kind == "consumer"] if before else []
        outsiders = [
            s for s in snapshot.servers if s.domain == record.name and s.state == "ready" and not s.member
        ]
        domain = DomainFacts(record, members, meta, cohorts, [], outsiders)
        domain.clusters.extend(_clusters(domain, snapshot.stream_configs, settings, before))
        domains.append(domain)
    return domains


def _clusters(
    domain: DomainFacts,
    stream_configs: tuple[StreamConfig, ...],
    settings: Checks,
    before: DomainFacts | None,
) -> list[ClusterFacts]:
    kept = {cluster.name: cluster.kept for cluster in before.clusters} if before else {}
    seen = [server for server in domain.members.values() if server.id or server.answered]
    # A member that never answered could be in any cluster that no group places it outside of.
    never_seen = {name: "" for name, server in domain.members.items() if server not in seen}
    if never_seen:
        for cohort in domain.cohorts:
            never_seen |= {member: cohort.cluster for member in cohort.members if member in never_seen}
    clusters = []
    for name in sorted({server.cluster for server in seen}):
        members = [server for server in seen if server.cluster == name]
        absent = [server.name for server in members if server.state != "ready"]
        absent += [server for server, cluster in never_seen.items() if cluster in ("", name)]
        if domain.unnamed:
            absent.append(count(domain.unnamed, "unnamed member"))
        cohorts = [cohort for cohort in domain.cohorts if cohort.cluster == name]
        clusters.append(
            ClusterFacts(
                domain.name,
                name,
                domain.record.clustered,
                members,
                cohorts,
                stream_configs,
                absent,
                settings,
                frozenset(name for name, server in domain.members.items() if server.maintenance),
                kept.get(name, {}),
            )
        )
    return clusters

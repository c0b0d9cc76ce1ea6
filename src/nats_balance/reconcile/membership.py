"""Decides who belongs to each domain, and remembers members while they are away."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from nats_balance.model.peers import real_names
from nats_balance.model.snapshot import (
    Asset,
    ConsumerConfig,
    Domain,
    Group,
    Replica,
    Server,
    ServerName,
    StreamConfig,
)
from nats_balance.reconcile.merge import merge_groups, merge_records, renamed
from nats_balance.reconcile.server_view import ServerView
from nats_balance.reconcile.unrelated_systems import why_unrelated, without_duplicate_names


@dataclass
class Absences:
    """What the poller knows about those that did not answer."""

    errors: Mapping[ServerName, str]
    """Where the failing address has answered before."""
    unattributed: bool
    """Some address failed that has never answered, so it could be any missing member."""
    host_names: Sequence[str] = ()


@dataclass
class Assembly:
    """One domain's servers and groups."""

    name: str
    record: Domain | None
    """None where no server has JetStream."""
    servers: list[Server]
    views: dict[str, ServerView] = field(default_factory=dict)
    """Of the members that are ready."""
    groups: list[Group] = field(default_factory=list)
    stream_configs: dict[Asset, StreamConfig] = field(default_factory=dict)
    consumer_configs: list[ConsumerConfig] = field(default_factory=list)


class RememberedDomain(Struct):
    name: str
    clustered: bool
    members: list[Server]


class Membership:
    def __init__(self) -> None:
        self._members: dict[str, dict[str, Server]] = {}
        """By domain and name, as last seen."""
        self._clustered: set[str] = set()

    def assemble(self, views: Sequence[ServerView], absences: Absences) -> list[Assembly]:
        by_domain: dict[str, list[ServerView]] = defaultdict(list, {domain: [] for domain in self._members})
        for view in sorted(views, key=lambda view: (view.server.state == "disabled", view.server.name)):
            if view.server.state == "disabled":
                view.server = replace(view.server, domain=self._domain_of_disabled(view.server, by_domain))
            by_domain[view.server.domain].append(view)
        return [self._assemble_domain(name, by_domain[name], absences) for name in sorted(by_domain)]

    def remember(self) -> list[RememberedDomain]:
        return [
            RememberedDomain(name, name in self._clustered, [_essentials(own) for own in members.values()])
            for name, members in self._members.items()
        ]

    def resume(self, domains: Sequence[RememberedDomain], uncovered: Collection[ServerName]) -> None:
        for domain in domains:
            self._members[domain.name] = {
                server.name: replace(server, state="uncovered") if server.full_name in uncovered else server
                for server in domain.members
            }
        self._clustered = {own.name for own in domains if own.clustered}

    def forget(self, domain: str) -> None:
        self._members.pop(domain, None)
        self._clustered.discard(domain)

    def _domain_of_disabled(self, server: Server, by_domain: Mapping[str, list[ServerView]]) -> str:
        """Work out the domain of a server with JetStream off, which no longer reports it."""

        def likelihood(domain: str) -> tuple[bool, bool, bool]:
            views, before = by_domain[domain], self._members.get(domain, {}).get(server.name)
            listed = before is not None or any(
                view.meta and server.name in view.meta.members for view in views
            )
            vacant = all(view.server.name != server.name for view in views)
            same_cluster = bool(server.cluster) and any(
                view.server.cluster == server.cluster for view in views
            )
            return before is not None and before.id == server.id, listed and vacant, same_cluster and vacant

        best = max(by_domain, key=likelihood, default="")
        return best if by_domain and any(likelihood(best)) else ""

    def _assemble_domain(self, name: str, views: list[ServerView], absences: Absences) -> Assembly:
        views, shared_names = without_duplicate_names(views)
        enabled = {view.server.name: view for view in views if view.server.state != "disabled"}
        before = self._members.get(name, {})
        clustered = any(view.clustered for view in enabled.values()) if enabled else name in self._clustered
        if conflict := why_unrelated([view for view in views if view.server.state != "disabled"]):
            distinct = {(view.server.cluster, view.server.name): view.server for view in views}
            outsiders = [replace(server, member=False) for server in distinct.values()]
            return Assembly(name, Domain(name, clustered, conflict=conflict), outsiders)

        stand_ins = {stand_in for view in views for stand_in in view.stand_ins}
        names = real_names(stand_ins, [*before, *absences.host_names, *(view.server.name for view in views)])
        metas = {server: renamed(view.meta, names) for server, view in enabled.items() if view.meta}
        meta = _settle_meta(metas)
        if meta and meta.reported_by_leader:
            members = set(meta.members)
        elif clustered:
            members = _members_without_leader(meta, enabled, set(before), names)
        else:
            members = set(enabled or before)
        if meta and not meta.reported_by_leader:
            meta = replace(
                meta,
                replicas=tuple(Replica(member) for member in sorted(members)),
                wanted=max(meta.size, len(members)),
            )

        answered = {view.server.name: view.server for view in reversed(views)}
        servers = [replace(server, member=server.name in members) for server in answered.values()]
        servers += [
            _absent(name, member, before.get(member), absences) for member in members - answered.keys()
        ]
        if not members:
            return Assembly(name, None, servers)
        ready = {
            server: view
            for server, view in enabled.items()
            if server in members and view.server.state == "ready"
        }
        groups, stream_configs = merge_groups(list(ready.values()), names)
        claimants = tuple(server for server, meta_view in metas.items() if meta_view.reported_by_leader)
        system_account = next((view.system_account for view in enabled.values()), "")
        record = Domain(
            name, clustered, meta, claimants, system_account=system_account, shared_names=shared_names
        )
        self._members[name] = {server.name: server for server in servers if server.member}
        if clustered:
            self._clustered.add(name)
        else:
            self._clustered.discard(name)
        return Assembly(name, record, servers, ready, groups, stream_configs)


def _settle_meta(metas: Mapping[str, Group]) -> Group | None:
    if not metas:
        return None
    meta = merge_records(metas)
    if meta.reported_by_leader:
        return meta
    # A survivor can go on naming a leader that has died. Most of those that answer must agree.
    if 2 * sum(own.leader == meta.leader for own in metas.values()) <= len(metas):
        meta = replace(meta, leader=None)
    return replace(meta, wanted=statistics.mode(meta_view.size for meta_view in metas.values()))


def _members_without_leader(
    meta: Group | None, enabled: Mapping[str, ServerView], before: set[str], names: Mapping[str, str]
) -> set[str]:
    """Gather the members' names from wherever they show: before 2.15 only the meta leader lists them."""
    if meta and len(meta.replicas) == meta.size:
        return set(meta.members)
    replica_sets = {group.replicas for view in enabled.values() for group in view.streams}
    evident = {names.get(replica.server, replica.server) for replicas in replica_sets for replica in replicas}
    evident.update(enabled)
    if meta:
        evident.update(meta.members)
    # More names than seats: someone was removed, and we cannot tell who.
    return evident if meta and len(evident | before) > meta.size else evident | before


def _absent(domain: str, name: str, before: Server | None, absences: Absences) -> Server:
    error = absences.errors.get(ServerName(domain, name), "")
    reached_before = before is not None and before.state != "uncovered" and bool(before.id)
    last = _essentials(before) if before else Server(name, domain, "", "silent")
    state = "silent" if error or absences.unattributed or reached_before else "uncovered"
    return replace(last, state=state, error=error, read_at=None)


def _essentials(server: Server) -> Server:
    """Leave out the figures, which must not outlast the poll that read them."""
    return Server(
        server.name,
        server.domain,
        server.cluster,
        server.state,
        id=server.id,
        tags=server.tags,
        unique_tag=server.unique_tag,
        zone=server.zone,
        observer=server.observer,
        read_at=server.read_at,
    )

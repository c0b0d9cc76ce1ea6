"""Decides who belongs to each domain, and remembers members while they are away."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from nats_balance.snapshot import Domain, Group, Placement, Replica, Server
from nats_balance.sources.merge import merge_groups, renamed, settle
from nats_balance.sources.peers import real_names
from nats_balance.sources.reading import Reading
from nats_balance.text import listing


@dataclass
class Absences:
    """What the poller knows about those that did not answer."""

    errors: Mapping[tuple[str, str], str]
    """By domain and name, where the failing address has answered before."""
    unattributed: bool
    """Some address failed that has never answered, so it could be any missing member."""
    host_names: Sequence[str] = ()


@dataclass
class Assembly:
    domains: list[Domain] = field(default_factory=list)
    servers: list[Server] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)


class Roster:
    def __init__(self) -> None:
        self._members: dict[str, dict[str, Server]] = {}
        """By domain and name, as last seen."""
        self._clustered: set[str] = set()

    def assemble(self, readings: Sequence[Reading], absences: Absences) -> Assembly:
        by_domain: dict[str, list[Reading]] = defaultdict(list, {domain: [] for domain in self._members})
        for reading in sorted(readings, key=lambda r: (r.server.state == "disabled", r.server.name)):
            if reading.server.state == "disabled":
                reading.server = replace(
                    reading.server, domain=self._domain_of_disabled(reading.server, by_domain)
                )
            by_domain[reading.server.domain].append(reading)
        assembly = Assembly()
        for name in sorted(by_domain):
            self._assemble_domain(name, by_domain[name], absences, assembly)
        assembly.servers.sort(key=lambda server: (server.domain, server.cluster, server.name))
        return assembly

    def _domain_of_disabled(self, server: Server, by_domain: Mapping[str, list[Reading]]) -> str:
        """With JetStream off, a server no longer says which domain it is in."""

        def likelihood(domain: str) -> tuple[bool, bool, bool]:
            readings, before = by_domain[domain], self._members.get(domain, {}).get(server.name)
            listed = before is not None or any(r.meta and server.name in r.meta.members for r in readings)
            vacant = all(r.server.name != server.name for r in readings)
            same_cluster = bool(server.cluster) and any(r.server.cluster == server.cluster for r in readings)
            return before is not None and before.id == server.id, listed and vacant, same_cluster and vacant

        best = max(by_domain, key=likelihood, default="")
        return best if by_domain and any(likelihood(best)) else ""

    def _assemble_domain(self, name: str, readings: list[Reading], absences: Absences, out: Assembly) -> None:
        enabled = {r.server.name: r for r in readings if r.server.state != "disabled"}
        before = self._members.get(name, {})
        clustered = any(r.clustered for r in enabled.values()) if enabled else name in self._clustered
        if conflict := _conflict([r for r in readings if r.server.state != "disabled"]):
            out.domains.append(Domain(name, clustered, conflict=conflict))
            out.servers += {
                (r.server.cluster, r.server.name): replace(r.server, member=False) for r in readings
            }.values()
            return

        stand_ins = {stand_in for reading in readings for stand_in in reading.stand_ins}
        names = real_names(stand_ins, [*before, *absences.host_names, *(r.server.name for r in readings)])
        views = {server: renamed(r.meta, names) for server, r in enabled.items() if r.meta}
        meta = _settle_meta(views)
        if meta and meta.witnessed:
            members = set(meta.members)
        elif clustered:
            members = _members_without_leader(meta, enabled, set(before), names)
        else:
            members = set(enabled or before)
        if meta and not meta.witnessed:
            meta = replace(
                meta,
                replicas=tuple(Replica(member) for member in sorted(members)),
                wanted=max(meta.size, len(members)),
            )

        answered = {r.server.name: r.server for r in reversed(readings)}
        servers = [replace(server, member=server.name in members) for server in answered.values()]
        servers += [
            _absent(name, member, before.get(member), absences) for member in members - answered.keys()
        ]
        out.servers += servers
        if not members:
            return
        groups, placements = merge_groups([r for server, r in enabled.items() if server in members], names)
        out.groups += groups
        out.placements += placements
        claimants = tuple(server for server, view in views.items() if view.witnessed)
        system_account = next((reading.system_account for reading in enabled.values()), "")
        out.domains.append(Domain(name, clustered, meta, claimants, system_account=system_account))
        self._members[name] = {server.name: server for server in servers if server.member}
        self._clustered = self._clustered | {name} if clustered else self._clustered - {name}


def _settle_meta(views: Mapping[str, Group]) -> Group | None:
    if not views:
        return None
    meta = settle(views)
    return (
        meta
        if meta.witnessed
        else replace(meta, wanted=Counter(view.size for view in views.values()).most_common(1)[0][0])
    )


def _members_without_leader(
    meta: Group | None, enabled: Mapping[str, Reading], before: set[str], names: Mapping[str, str]
) -> set[str]:
    """Before 2.15 only the meta leader lists the peers, so gather their names from wherever they show."""
    if meta and len(meta.replicas) == meta.size:
        return set(meta.members)
    replica_sets = {group.replicas for reading in enabled.values() for group in reading.streams}
    evident = {names.get(replica.server, replica.server) for replicas in replica_sets for replica in replicas}
    evident |= {*enabled, *(meta.members if meta else ())}
    # More names than seats: someone was removed, and we cannot tell who.
    return evident if meta and len(evident | before) > meta.size else evident | before


def _absent(domain: str, name: str, before: Server | None, absences: Absences) -> Server:
    error = absences.errors.get((domain, name), "")
    reached_before = before is not None and before.state != "uncovered" and bool(before.id)
    last = before or Server(name, domain, "", "silent")
    return Server(
        name,
        domain,
        last.cluster,
        "silent" if error or absences.unattributed or reached_before else "uncovered",
        id=last.id,
        tags=last.tags,
        unique_tag=last.unique_tag,
        zone=last.zone,
        error=error,
    )


def _conflict(readings: Sequence[Reading]) -> str:
    """Why these servers, which share a domain, cannot be one system."""
    remedy = "Run one exporter for each system, or give each system its own JetStream domain."
    twins = [name for name, times in Counter(r.server.name for r in readings).items() if times > 1]
    if twins:
        return (
            "The targets reach unrelated systems: different servers are "
            f"both named {listing(twins)}. {remedy}"
        )
    for reading in readings:
        circle = set(reading.meta.members) if reading.meta and reading.meta.witnessed else set()
        for other in readings:
            if other is reading:
                continue
            apart = bool(
                circle and other.meta and other.meta.leader and circle.isdisjoint(other.meta.members)
            )
            if apart or not reading.clustered:
                return (
                    f"The targets reach unrelated systems: {reading.server.name} and "
                    f"{other.server.name} share no meta group. {remedy}"
                )
    return ""

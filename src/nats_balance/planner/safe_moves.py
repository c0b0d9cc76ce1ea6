"""Which moves of a stream are safe to ask for, and with which tags.

A move is safe only if every server that NATS might pick is fit. Which of them it prefers is a prediction.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.common.text import listing, size
from nats_balance.model.snapshot import Group
from nats_balance.planner.holds import Hold, Holds
from nats_balance.planner.layout import Layout, Stream, host_of
from nats_balance.planner.nats_placement import NO_PLACEMENT, Host, Selector

_SURE_ROOM = 0.01
"""The part of its limit that a server may fill before the meta leader hears of it."""
_FRESH_TAGS = (
    "Before NATS 2.12 a monitoring port keeps the old tags after a reload, so give the system account as a "
    "nats:// target or with --account"
)


@dataclass(frozen=True)
class StreamMove:
    group: Group
    source: str
    destination: str
    tags: tuple[str, ...]
    """To add to the request."""
    candidates: tuple[str, ...]
    """Every server that the request may lead to. With more than one, `destination` is a prediction."""
    crowds_a_zone: bool = False
    hold: Hold | None = None
    """A brief one, which the move must wait for."""
    needs_fresh_figures: bool = False
    """It would leave the cluster if the meta leader had not yet heard of room that another move has made."""

    @property
    def is_steered(self) -> bool:
        return len(self.candidates) == 1


class _Request(NamedTuple):
    tags: tuple[str, ...]
    possible: list[Host]
    """Every server that NATS might pick."""
    expected: list[Host]
    """Those of them that are candidates by the figures and tags that were read."""


class SafeMoves:
    def __init__(
        self, domain: DomainFacts, cluster: ClusterFacts, avoided: Collection[str], holds: Holds
    ) -> None:
        """No move may reach a server that is `avoided` or in maintenance."""
        self.layout, self._holds = Layout(cluster), holds
        self.avoided = {*avoided, *cluster.in_maintenance, *self.layout.members_that_are_not_ready}
        members = domain.members.values()
        unique_tags = {server.unique_tag.lower() for server in members if server.state == "ready"}
        ha_limits = {server.max_ha_assets or 0 for server in members if server.state == "ready"}
        # The meta leader's settings count, and any member may come to lead.
        self._selector = Selector(
            unique_tag=max(unique_tags, default=""),
            can_exclude=all(server.release >= (2, 12) for server in members if server.answered),
            max_ha_assets=min(filter(None, ha_limits), default=0),
            counts_consumers=any(server.release >= (2, 15) for server in members),
        )
        self._laxest = replace(
            self._selector,
            unique_tag=self._selector.unique_tag if len(unique_tags) == 1 else "",
            max_ha_assets=max(ha_limits, default=0) if all(ha_limits) else 0,
        )
        self._ha_limit_is_known = all(server.max_ha_assets is not None for server in members)
        self._most_ha_assets = max(server.ha_assets or 0 for server in members)
        self._fullest = cluster.settings.storage_pressure.warning
        self._other_clusters = {
            other.name: [host_of(server) for server in other.members]
            for other in domain.clusters
            if other is not cluster
        }
        self._account_room = {
            (quota.account, quota.storage, quota.tier): quota.limit - quota.used
            for quota in domain.record.quotas
        }
        self._narrowed: dict[tuple[tuple[Host, ...], Host], tuple[tuple[str, ...], list[Host]]] = {}

    @property
    def open_hosts(self) -> dict[str, Host]:
        """The servers that may get a stream."""
        return {
            name: host
            for name, host in self.layout.hosts.items()
            if name not in self.avoided and NO_PLACEMENT not in host.tags
        }

    def lasting_hold(self, stream: Stream, source: str) -> Hold | None:
        hold = self._holds.of(stream.group, stream.config, source)
        return None if hold is None or hold.is_brief else hold

    def moves(self, stream: Stream, source: str, to: Collection[str] | None = None) -> list[StreamMove]:
        """Return the safe moves, at most one for each likely destination."""
        found: dict[str, StreamMove] = {}
        if not self._why_immovable(stream, source):
            for request in self._requests(stream, source, to):
                name = min(request.expected, key=lambda host: self._selector.rank(host, stream.config)).name
                is_wanted = (to is None or name in to) and name not in found
                if is_wanted and not self._why_unsafe(stream, source, request):
                    found[name] = self._described(stream, source, name, request)
        return list(found.values())

    def move_to(self, stream: Stream, source: str, destination: Host) -> StreamMove | None:
        """Return a safe move for which the server should pick this destination."""
        config, staying = stream.config, self.layout.staying(stream, source)
        own_rank = self._selector.rank(destination, config)
        # No request can rule out a better candidate with the same tags. That is common, and cheap to see.
        for host in self.layout.hosts.values():
            is_better = host.tags == destination.tags and self._selector.rank(host, config) < own_rank
            if (
                is_better
                and host.name not in stream.members
                and not self._selector.why_no_candidate(host, config, staying)
            ):
                return None
        return next(iter(self.moves(stream, source, [destination.name])), None)

    def move_towards(self, stream: Stream, source: str, destination: str) -> StreamMove | None:
        """Return a safe request that allows the destination, although the server may prefer another."""
        if not self._why_immovable(stream, source):
            for request in self._requests(stream, source, [destination]):
                if not self._why_unsafe(stream, source, request):
                    return self._described(stream, source, destination, request)
        return None

    def places(self, stream: Stream, source: str) -> list[StreamMove]:
        """Return a move to wherever a replica would fit, however it got there."""
        return [
            self._described(stream, source, host.name, _Request((), [host], [host]))
            for host in self._candidates(stream, source)
            if not self._why_unfit(stream, host, stream.raft_groups(source))
        ]

    def has_candidate(self, stream: Stream, source: str) -> bool:
        """Whether NATS could put that replica on another server, fit or not."""
        return bool(self._candidates(stream, source))

    def allowed_by_placement(self, stream: Stream, source: str) -> set[str]:
        """Return the servers that tags and zones allow a replica on, whether or not it would fit."""
        names = {host.name for host in self._candidates(stream, source)} - self.avoided
        return {name for name in names if not self._crowds_a_zone(stream, source, name)}

    def why_no_move(self, stream: Stream, source: str) -> str:
        """Say why the replica cannot leave, and what would make that possible."""
        if reason := self._why_immovable(stream, source):
            return reason
        raft_groups = stream.raft_groups(source) + stream.temporary_raft_groups(source)
        for request in self._requests(stream, source, None):
            if any(not self._why_unfit(stream, host, raft_groups) for host in request.expected):
                return self._why_unsafe(stream, source, request)
        staying, by_reason = self.layout.staying(stream, source), defaultdict(list)
        for host in self.layout.hosts.values():
            if host.name not in stream.members:
                reason = self._selector.why_no_candidate(host, stream.config, staying)
                by_reason[reason or self._why_unfit(stream, host, raft_groups)].append(host.name)
        causes = "; ".join(
            f"{'each of ' if len(names) > 1 else ''}{listing(names, 3)} {reason}"
            for reason, names in by_reason.items()
        )
        if not causes:
            return "every server of its cluster holds a replica already. Add a server, or lower its replicas"
        if any(host.tags_may_be_stale for host in self.layout.hosts.values()):
            return f"{causes}. Change that, or add a server. {_FRESH_TAGS}"
        return f"{causes}. Change that, or add a server"

    def _candidates(self, stream: Stream, source: str) -> tuple[Host, ...]:
        staying = self.layout.staying(stream, source)
        return tuple(
            host
            for host in self.layout.hosts.values()
            if host.name not in stream.members
            and not self._selector.why_no_candidate(host, stream.config, staying)
        )

    def _requests(self, stream: Stream, source: str, to: Collection[str] | None) -> Iterator[_Request]:
        """For each candidate, yield the request whose tags best single it out."""
        candidates, staying = self._candidates(stream, source), self.layout.staying(stream, source)
        everyone = tuple(
            host
            for host in self.layout.hosts.values()
            if host.name not in stream.members and self._laxest.may_pick(host, stream.config, staying)
        )
        seen: set[tuple[str, ...]] = set()
        for host in candidates:
            if host.tags not in seen and (to is None or host.name in to):
                seen.add(host.tags)
                if (everyone, host) not in self._narrowed:
                    self._narrowed[everyone, host] = self._selector.narrowed(everyone, host)
                tags, possible = self._narrowed[everyone, host]
                expected = [own for own in candidates if self._selector.matches(own.tags, tags)]
                yield _Request(self._with_tags_of_this_cluster(stream, tags, expected), possible, expected)

    def _with_tags_of_this_cluster(
        self, stream: Stream, tags: tuple[str, ...], candidates: list[Host]
    ) -> tuple[str, ...]:
        """Add the tags that all the candidates have, where that leaves no other cluster enough servers."""
        if not self._other_clusters_that_fit(stream, tags):
            return tags
        shared = set.intersection(*(set(host.tags) for host in candidates))
        more = (*tags, *sorted(tag for tag in shared - set(tags) if not tag.startswith("!")))
        return tags if self._other_clusters_that_fit(stream, more) else more

    def _other_clusters_that_fit(self, stream: Stream, tags: tuple[str, ...]) -> list[str]:
        """Return the clusters that the stream could go to, if the server found no candidate in its own."""
        wanted = (*stream.config.tags, *tags)
        return [
            cluster
            for cluster, hosts in self._other_clusters.items()
            if sum(self._selector.may_match(host, wanted) for host in hosts) >= stream.config.replicas
        ]

    def _why_immovable(self, stream: Stream, source: str) -> str:
        config, limit = stream.config, self._selector.max_ha_assets
        if hold := self.lasting_hold(stream, source):
            return str(hold)
        if stream.group.move or len(stream.members) != config.replicas:
            members = f"it has {len(stream.members)} members and should have {config.replicas}"
            return f"{members}. Wait until its members have settled"
        for tier in ("", f"R{config.replicas}"):
            room = self._account_room.get((config.asset.account, config.storage, tier))
            if room is not None and stream.bytes and stream.bytes > room:
                return f"its account has no room for another copy of {size(stream.bytes)}. Raise its limit"
        temporary = stream.temporary_raft_groups(source)
        if limit and temporary and self.layout.hosts[source].ha_assets + temporary > limit:
            return f"R1 assets are replicated while they move, and {source} is at max_ha_assets. Raise that"
        return ""

    def _why_unfit(self, stream: Stream, host: Host, raft_groups: int) -> str:
        """Check what NATS does not. The words continue a sentence that starts with the server's name."""
        storage, limit = stream.config.storage, self._selector.max_ha_assets
        if host.name in self.avoided:
            return "is being emptied or worked on"
        if host.api_level < stream.config.api_level:
            return "is too old for the stream's features"
        if stream.bytes > host.free(storage) or not host.limit[storage]:
            return f"has no room for {size(stream.bytes)}"
        if stream.bytes and host.used[storage] + stream.bytes >= self._fullest * host.limit[storage]:
            return f"would be over {self._fullest:.0%} full"
        if limit and host.ha_assets + raft_groups > limit:
            return "would pass max_ha_assets"
        return ""

    def _why_unsafe(self, stream: Stream, source: str, request: _Request) -> str:
        raft_groups = stream.raft_groups(source) + stream.temporary_raft_groups(source)
        for host in request.possible:
            if reason := self._why_unfit(stream, host, raft_groups):
                step = f"Tag {host.name} {NO_PLACEMENT}, or give each server a tag of its own"
                if host.tags_may_be_stale:
                    step = f"{step}. {_FRESH_TAGS}"
                return f"the server may pick {host.name}, which {reason}. {step}"
        homes = self._other_clusters_that_fit(stream, request.tags)
        if not homes:
            return ""
        staying = self.layout.staying(stream, source) if self._selector.spreads(stream.config.tags) else []
        known = [host for host in request.expected if not host.tags_may_be_stale]
        outcome = f"and the server would then move it to cluster {listing(homes)}"
        if not known or any(host.tags_may_be_stale for host in staying):
            return f"its cluster may have no candidate left, {outcome}. {_FRESH_TAGS}"
        if not any(self._is_surely_a_candidate(stream, host) for host in known):
            return (
                f"{listing(host.name for host in known)} may be at a limit, {outcome}. Give this cluster's "
                "servers a tag that no others have"
            )
        return ""

    def _is_surely_a_candidate(self, stream: Stream, host: Host) -> bool:
        """Whether it is one even by figures that are a little old, and by a limit that is not reported."""
        config, limit = stream.config, self._selector.max_ha_assets
        margin = _SURE_ROOM * host.limit[config.storage]
        if config.max_bytes and config.max_bytes + margin > host.free(config.storage):
            return False
        if limit and self._selector.counts_consumers and host.ha_assets + 1 + stream.consumers >= limit:
            return False
        return self._ha_limit_is_known or not host.ha_assets or host.ha_assets < self._most_ha_assets

    def _described(self, stream: Stream, source: str, destination: str, request: _Request) -> StreamMove:
        return StreamMove(
            stream.group,
            source,
            destination,
            request.tags,
            tuple(host.name for host in request.possible),
            self._crowds_a_zone(stream, source, destination),
            self._holds.of(stream.group, stream.config, source),
            bool(stream.config.max_bytes and self._other_clusters_that_fit(stream, request.tags)),
        )

    def _crowds_a_zone(self, stream: Stream, source: str, destination: str) -> bool:
        zones = self.layout.zones
        # A stream that asks for a zone is meant to have all its replicas there.
        is_pinned = bool(self._selector.unique_tag) and not self._selector.spreads(stream.config.tags)
        return (
            bool(zones) and not is_pinned and zones[destination] in map(zones.get, stream.members - {source})
        )

"""Which moves of a stream are safe to ask for, and with which tags."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.common.text import listing, size
from nats_balance.model.snapshot import Group
from nats_balance.planner.layout import Layout, Stream
from nats_balance.planner.nats_placement import NO_PLACEMENT, Host, Selector

_SURE_ROOM = 0.01
"""The part of its limit that a server may fill before the meta leader hears of it."""


@dataclass(frozen=True)
class StreamMove:
    group: Group
    source: str
    destination: str
    tags: tuple[str, ...]
    """To add to the request."""
    candidates: tuple[str, ...]
    """Every server that the request allows. With more than one, `destination` is a prediction."""
    crowds_a_zone: bool = False

    @property
    def is_steered(self) -> bool:
        return len(self.candidates) == 1


class SafeMoves:
    def __init__(self, domain: DomainFacts, cluster: ClusterFacts, avoided: Collection[str]) -> None:
        """No move may reach a server that is `avoided` or in maintenance."""
        self.layout = Layout(cluster)
        self.avoided = {*avoided, *cluster.in_maintenance, *self.layout.members_that_are_not_ready}
        members = domain.members.values()
        # The meta leader's settings count, and any member may come to lead.
        self._selector = Selector(
            unique_tag=max(server.unique_tag for server in members).lower(),
            can_exclude=all(server.release >= (2, 12) for server in members if server.answered),
            max_ha_assets=min(
                (server.max_ha_assets for server in members if server.max_ha_assets), default=0
            ),
        )
        self._ha_limit_is_known = all(server.max_ha_assets is not None for server in members)
        self._most_ha_assets = max(server.ha_assets or 0 for server in members)
        self._fullest = cluster.settings.storage_pressure.warning
        self._tags_elsewhere = {
            other.name: [{tag.lower() for tag in server.tags} for server in other.members]
            for other in domain.clusters
            if other is not cluster
        }
        self._account_room = {
            (quota.account, quota.storage, quota.tier): quota.limit - quota.used
            for quota in domain.record.quotas
        }
        self._left_alone, self._expired = domain.accepted_and_unhealthy, domain.expired_accounts
        self._waits_for_sequences = any(server.release >= (2, 15) for server in members)
        self._narrowed: dict[tuple[tuple[Host, ...], Host], tuple[tuple[str, ...], list[Host]]] = {}

    @property
    def open_hosts(self) -> dict[str, Host]:
        """The servers that may get a stream."""
        return {
            name: host
            for name, host in self.layout.hosts.items()
            if name not in self.avoided and NO_PLACEMENT not in host.tags
        }

    def moves(self, stream: Stream, source: str, to: Collection[str] | None = None) -> list[StreamMove]:
        """Return the safe moves, at most one for each likely destination."""
        found: dict[str, StreamMove] = {}
        if not self._why_immovable(stream, source):
            for tags, candidates in self._requests(stream, source, to):
                likely = self._selector.ranked(candidates, stream.config, tags)
                name = likely[0].name
                is_wanted = (to is None or name in to) and name not in found
                if is_wanted and not self._why_unsafe(stream, source, tags, candidates, likely):
                    found[name] = self._described(stream, source, name, tags, candidates)
        return list(found.values())

    def move_to(self, stream: Stream, source: str, destination: Host) -> StreamMove | None:
        """Return a safe move for which the server would pick this destination."""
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
            for tags, candidates in self._requests(stream, source, [destination]):
                likely = self._selector.ranked(candidates, stream.config, tags)
                if not self._why_unsafe(stream, source, tags, candidates, likely):
                    return self._described(stream, source, destination, tags, candidates)
        return None

    def places(self, stream: Stream, source: str) -> list[StreamMove]:
        """Return a move to wherever a replica would fit, however it got there."""
        return [
            self._described(stream, source, host.name, (), [host])
            for host in self._candidates(stream, source)
            if not self._why_unfit(stream, host, stream.raft_groups(source))
        ]

    def allowed_by_placement(self, stream: Stream, source: str) -> set[str]:
        """Return the servers that tags and zones allow a replica on, whether or not it would fit."""
        names = {host.name for host in self._candidates(stream, source)} - self.avoided
        return {name for name in names if not self._crowds_a_zone(stream, source, name)}

    def why_no_move(self, stream: Stream, source: str) -> str:
        """Say why the replica cannot leave, and what would make that possible."""
        if reason := self._why_immovable(stream, source):
            return reason
        raft_groups = stream.raft_groups(source) + stream.temporary_raft_groups(source)
        for tags, candidates in self._requests(stream, source, None):
            if any(not self._why_unfit(stream, host, raft_groups) for host in candidates):
                likely = self._selector.ranked(candidates, stream.config, tags)
                return self._why_unsafe(stream, source, tags, candidates, likely)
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
        return f"{causes}. Change that, or add a server"

    def _candidates(self, stream: Stream, source: str) -> tuple[Host, ...]:
        staying = self.layout.staying(stream, source)
        return tuple(
            host
            for host in self.layout.hosts.values()
            if host.name not in stream.members
            and not self._selector.why_no_candidate(host, stream.config, staying)
        )

    def _requests(
        self, stream: Stream, source: str, to: Collection[str] | None
    ) -> Iterator[tuple[tuple[str, ...], list[Host]]]:
        """For each candidate, yield the tags that best single it out, and the candidates that they leave."""
        everyone = self._candidates(stream, source)
        seen: set[Host] = set()
        for host in everyone:
            if host not in seen and (to is None or host.name in to):
                if (everyone, host) not in self._narrowed:
                    self._narrowed[everyone, host] = self._selector.narrowed(everyone, host)
                tags, candidates = self._narrowed[everyone, host]
                seen.update(other for other in candidates if other.tags == host.tags)
                yield self._with_tags_of_this_cluster(stream, tags, candidates), candidates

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
            for cluster, servers in self._tags_elsewhere.items()
            if sum(self._selector.matches(own, wanted) for own in servers) >= stream.config.replicas
        ]

    def _why_immovable(self, stream: Stream, source: str) -> str:
        config, limit = stream.config, self._selector.max_ha_assets
        if config.asset in self._left_alone:
            return "it is not healthy, so a move could copy from a damaged replica. Repair it"
        if config.asset.account in self._expired:
            return "its account has expired, so no other server could load it. Renew the account's JWT"
        if (
            self._waits_for_sequences
            and config.mirror
            and stream.group.last_seq
            and not stream.group.messages
        ):
            return (
                "from NATS 2.15, an empty mirror's move ends only with its first message. Delete it and make "
                "it again, which loses nothing"
            )
        if stream.group.move or len(stream.members) != config.replicas:
            return (
                f"it has {len(stream.members)} members and should have {config.replicas}. Wait until it has"
            )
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

    def _why_unsafe(
        self,
        stream: Stream,
        source: str,
        tags: tuple[str, ...],
        candidates: Sequence[Host],
        likely: Sequence[Host],
    ) -> str:
        raft_groups = stream.raft_groups(source) + stream.temporary_raft_groups(source)
        # A new stream can change the ranking at any time, so one that must stay empty must be no candidate.
        for host in (*(host for host in candidates if host.name in self.avoided), *likely):
            if reason := self._why_unfit(stream, host, raft_groups):
                return (
                    f"the server may pick {host.name}, which {reason}. Tag {host.name} {NO_PLACEMENT}, "
                    "or give each server a tag of its own"
                )
        homes = self._other_clusters_that_fit(stream, tags)
        if homes and not any(self._is_surely_a_candidate(stream, host) for host in candidates):
            return (
                f"{listing(host.name for host in candidates)} may be at a limit, and the server would then "
                f"move it to cluster {listing(homes)}. Give this cluster's servers a tag that no others have"
            )
        return ""

    def _is_surely_a_candidate(self, stream: Stream, host: Host) -> bool:
        """Whether it is one even by figures that are a little old, and by a limit that is not reported."""
        config = stream.config
        margin = _SURE_ROOM * host.limit[config.storage]
        if config.max_bytes and config.max_bytes + margin > host.free(config.storage):
            return False
        return self._ha_limit_is_known or not host.ha_assets or host.ha_assets < self._most_ha_assets

    def _described(
        self, stream: Stream, source: str, destination: str, tags: tuple[str, ...], candidates: Sequence[Host]
    ) -> StreamMove:
        crowds = self._crowds_a_zone(stream, source, destination)
        return StreamMove(
            stream.group, source, destination, tags, tuple(host.name for host in candidates), crowds
        )

    def _crowds_a_zone(self, stream: Stream, source: str, destination: str) -> bool:
        zones = self.layout.zones
        # A stream that asks for a zone is meant to have all its replicas there.
        is_pinned = bool(self._selector.unique_tag) and not self._selector.spreads(stream.config.tags)
        return (
            bool(zones) and not is_pinned and zones[destination] in map(zones.get, stream.members - {source})
        )

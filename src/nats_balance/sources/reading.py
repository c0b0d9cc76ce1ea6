"""Decodes one server's replies into what that server believes. HTTP and the system account share it."""

import heapq
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from nats_balance.config.schema import Config
from nats_balance.snapshot import Asset, Group, Placement, Replica, Server, ServerState, StoredStream, Usage
from nats_balance.sources import wire
from nats_balance.sources.errors import ReadError
from nats_balance.sources.peers import is_stand_in, short_name
from nats_balance.sources.zones import zone_of

LARGEST_STREAMS = 10
_SILENCE_NANOSECONDS = 10e9  # Raft's own limit for counting a peer towards quorum.


@dataclass
class Reading:
    server: Server
    clustered: bool
    now: datetime | None = None
    """On the server's clock, like the times in its groups."""
    system_account: str = ""
    meta: Group | None = None
    groups: dict[Asset, Group] = field(default_factory=dict)
    streams: list[Group] = field(default_factory=list)
    """The groups that are streams."""
    stored: dict[Asset, wire.StreamState] = field(default_factory=dict)
    """How far its own copy of each stream goes."""
    placements: dict[Asset, Placement] = field(default_factory=dict)
    stand_ins: set[str] = field(default_factory=set)
    """The peers that it could not name."""

    def age_of(self, moment: str) -> float | None:
        """Seconds since a time in one of its replies; None if either time is not known."""
        try:
            return (self.now - datetime.fromisoformat(moment)).total_seconds() if self.now else None
        except (ValueError, TypeError):
            return None


class ReadingBuilder:
    def __init__(self, varz: wire.Varz, address: str, config: Config, known: dict[Asset, Group]) -> None:
        """`known` holds any recent view of each group, whose names a new view shares to save memory."""
        self._varz, self._config, self._known = varz, config, known
        # An unnamed server goes by its id, which changes at every start.
        self._name = varz.server_name if varz.server_name not in ("", varz.server_id) else address
        self._cluster = varz.cluster.name or varz.gateway.name
        self._alone = (Replica(self._name, "heard", True),)
        self._groups: dict[Asset, Group] = {}
        self._streams: list[Group] = []
        self._stored: dict[Asset, wire.StreamState] = {}
        self._stand_ins: set[str] = set()
        self._accounts_listed = self._streams_listed = 0
        # Thousands of groups have the same few sets of replicas, so they share the tuples.
        self._shared: dict[tuple[object, ...], tuple[str | None, tuple[Replica, ...]]] = {}

    def add(self, account: wire.Account, domain: str) -> None:
        groups, filters, view = self._groups, self._config.filters, self._view
        filtering = filters.active
        self._accounts_listed += 1
        for stream in account.stream_detail or ():
            self._streams_listed += 1
            if filtering and not filters.admits(account.id, stream.name):
                continue
            size = stream.state.bytes if stream.state else 0
            group = view(Asset(domain, account.id, stream.name), stream.cluster, stream.created, size)
            groups[group.asset] = group
            self._streams.append(group)
            if stream.state:
                self._stored[group.asset] = stream.state
            for consumer in stream.consumer_detail or ():
                group = view(
                    Asset(domain, account.id, stream.name, consumer.name),
                    consumer.cluster,
                    consumer.created,
                    0,
                )
                groups[group.asset] = group
        if len(groups) > self._config.limits.groups:
            raise ReadError(
                "too_large",
                f"it holds more streams and consumers than limits.groups ({self._config.limits.groups:,})",
            )

    def finish(self, jsz: wire.Jsz) -> Reading:
        varz = self._varz
        if jsz.server_id != varz.server_id:
            raise ReadError(
                "bad_reply",
                (
                    "two servers answered in turn; unless it just restarted, "
                    "target each server, not a load balancer"
                ),
            )
        if self._accounts_listed < jsz.accounts and self._streams_listed < jsz.streams:
            raise ReadError(
                "bad_reply",
                (
                    f"/jsz lists {self._accounts_listed} of {jsz.accounts} "
                    "accounts; a proxy may be dropping the query"
                ),
            )
        clustered = bool(
            jsz.meta_cluster or varz.cluster.cluster_port or varz.cluster.urls or varz.gateway.name
        )
        state: ServerState = (
            "disabled" if jsz.disabled else "booting" if clustered and not jsz.meta_cluster else "ready"
        )
        tags = tuple(varz.tags or ())
        server = Server(
            name=self._name,
            domain=jsz.config.domain,
            cluster=self._cluster,
            state=state,
            id=varz.server_id,
            version=varz.version,
            uptime=max(0, (varz.now - varz.start).total_seconds()) if varz.now and varz.start else None,
            tags=tags,
            unique_tag=jsz.config.unique_tag,
            zone=zone_of(tags, jsz.config.unique_tag),
            can_choose_leader=jsz.api.level >= 1,
        )
        reading = Reading(server, clustered, jsz.now, varz.system_account, stand_ins=self._stand_ins)
        if state == "ready":
            reading.server = self._with_usage(server, jsz)
            reading.groups, reading.streams, reading.stored = self._groups, self._streams, self._stored
            if jsz.meta_cluster:
                reading.meta = self._meta_view(jsz.meta_cluster, server.domain)
        return reading

    def _with_usage(self, server: Server, jsz: wire.Jsz) -> Server:
        largest = heapq.nsmallest(
            LARGEST_STREAMS, self._streams, key=lambda group: (-group.bytes, group.asset)
        )
        return replace(
            server,
            storage={
                "file": Usage(jsz.storage, max(jsz.config.max_storage, 0) or None, jsz.reserved_storage),
                "memory": Usage(jsz.memory, max(jsz.config.max_memory, 0) or None, jsz.reserved_memory),
            },
            replicas={"stream": len(self._streams), "consumer": len(self._groups) - len(self._streams)},
            largest_streams=tuple(StoredStream(g.asset.account, g.asset.stream, g.bytes) for g in largest),
        )

    def _meta_view(self, meta: wire.MetaCluster, domain: str) -> Group:
        leads = meta.leader == self._name
        leader, replicas = self._replicas(meta.leader, meta.replicas or [], leads)
        return Group(Asset(domain), "", leader, leads, replicas, wanted=max(meta.cluster_size, len(replicas)))

    def _view(self, asset: Asset, cluster: wire.Cluster | None, created: str, size: int) -> Group:
        """The hot path: it runs for every replica in the system, at every poll."""
        if cluster is None or not cluster.replicas:
            raft_group = cluster.raft_group if cluster else ""
            return Group(asset, self._cluster, self._name, True, self._alone, raft_group, created, "", size)
        leads = cluster.leader == self._name
        key: list[object] = [cluster.leader]
        if leads:
            for peer in cluster.replicas:
                key += (
                    peer.name,
                    peer.offline,
                    peer.current,
                    peer.lag,
                    peer.active > 0,
                    peer.active > _SILENCE_NANOSECONDS,
                )
        else:
            for peer in cluster.replicas:
                key.append(peer.name)
        shared = self._shared.get(tuple(key))
        if shared is None:
            shared = self._shared[tuple(key)] = self._replicas(cluster.leader, cluster.replicas, leads)
        raft_group, known = cluster.raft_group, self._known.get(asset)
        if known is not None and known.raft_group == raft_group and known.created == created:
            asset, raft_group, created = known.asset, known.raft_group, known.created
        view = Group(
            asset, self._cluster, shared[0], leads, shared[1], raft_group, created, cluster.leader_since, size
        )
        if known is None:
            self._known[asset] = view
        return view

    def _replicas(
        self, leader: str, peers: list[wire.Peer], leads: bool
    ) -> tuple[str | None, tuple[Replica, ...]]:
        # A follower's opinion of the others' state is wrong, so only their names are kept.
        replicas = {leader: Replica(leader)} if leader else {}
        for peer in peers:
            name = short_name(peer.name)
            replicas[name] = as_its_leader_sees_it(name, peer) if leads else Replica(name)
        replicas[self._name] = self._alone[0] if leads else Replica(self._name)
        self._stand_ins.update(filter(is_stand_in, replicas))
        return leader or None, tuple(replicas[name] for name in sorted(replicas))


def as_its_leader_sees_it(name: str, peer: wire.Peer) -> Replica:
    lag = int(min(max(peer.lag, 0), 2**62))
    if peer.offline:
        return Replica(name, "offline", False, lag)
    if peer.active > _SILENCE_NANOSECONDS:
        return Replica(name, "silent", False, lag)
    # Zero means "never", but also "while this reply was being made". The merge settles which.
    return Replica(name, "heard" if peer.active > 0 else "unknown", peer.current, lag)

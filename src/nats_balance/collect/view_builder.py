"""Decodes one server's replies into its view. HTTP and the system account share it."""

import heapq
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from nats_balance.collect.sharing import Shared
from nats_balance.config.schema import Config
from nats_balance.model.peers import is_stand_in, own_names, short_name
from nats_balance.model.snapshot import (
    Asset,
    Group,
    OngoingMove,
    Replica,
    Server,
    ServerState,
    Storage,
    Usage,
)
from nats_balance.reconcile.filtering import LARGEST_STREAMS, largest_of
from nats_balance.reconcile.server_view import AccountUse, Acks, Origin, ServerView, Times
from nats_balance.reconcile.settings import zone_of
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError

_SILENCE_NANOSECONDS = 10e9  # Raft's own limit for counting a peer towards quorum.


class ViewBuilder:
    def __init__(
        self,
        varz: wire.Varz,
        address: str,
        config: Config,
        shared: Shared,
        removes_on_ack: Callable[[Asset], bool],
    ) -> None:
        self._varz, self._config, self._shared = varz, config, shared
        self._removes_on_ack = removes_on_ack
        self._acks: dict[Asset, Acks] = {}
        # An unnamed server goes by its id, which changes at every start.
        self._name = varz.server_name if varz.server_name not in ("", varz.server_id) else address
        self._cluster = varz.cluster.name or varz.gateway.name
        self._alone = (Replica(self._name, "heard", True),)
        self._groups: dict[Asset, Group] = {}
        self._streams: list[Group] = []
        self._small_consumers: list[Group] = []
        self._led_streams: list[Group] = []
        self._streams_digest = 0
        self._sizes: list[int] = []
        self._times: dict[Asset, Times] = {}
        self._subjects: dict[Asset, int] = {}
        self._origins: dict[Asset, list[Origin]] = {}
        self._stand_ins: set[str] = set()
        self._accounts: dict[str, AccountUse] = {}
        self._replicated_accounts: set[str] = set()
        self._streams_listed = 0
        self._filters = config.filters if config.filters.active else None
        # Thousands of groups have the same few sets of replicas, so they share the tuples.
        self._replica_sets: dict[tuple[object, ...], tuple[str | None, tuple[Replica, ...]]] = {}

    def add(self, part: wire.Jsz) -> None:
        for account in part.account_details or ():
            self._accounts[account.id] = _use_of(account)
            for stream in account.stream_detail or ():
                self._add_stream(stream, account.id, part.config.domain)
            # Freeing them takes far longer once other servers' replies have passed through the CPU's cache.
            account.stream_detail = None
        if len(self._groups) > self._config.limits.groups:
            raise ReadError(
                "too_large",
                f"it holds more streams and consumers than limits.groups ({self._config.limits.groups:,})",
            )

    def _add_stream(self, stream: wire.Stream, account: str, domain: str) -> None:
        self._streams_listed += 1
        if self._filters and not self._filters.admits(account, stream.name):
            return
        state = stream.state
        # A server's count of bytes can wrap around below zero.
        size = state.bytes if state.bytes < 2**63 else 0
        asset = Asset(domain, account, stream.name)
        group = self._group(
            asset,
            stream.cluster,
            stream.created,
            size,
            state.messages,
            state.last_seq,
            state.first_seq,
            state.last_ts,
        )
        if stream.cluster and stream.cluster.desired:
            group = replace(group, move=_declared_move(group, stream.cluster.desired))
        asset = group.asset
        self._groups[asset] = group
        self._streams.append(group)
        self._sizes.append(size)
        # A sum, because a server lists its streams in no fixed order.
        self._streams_digest += hash(
            (
                asset,
                group.created,
                group.raft_group,
                group.leader,
                group.leader_since,
                len(group.replicas),
                group.move,
            )
        )
        times = self._shared.times.get(asset)
        if times is None or times.last != state.last_ts or times.first != state.first_ts:
            times = self._shared.times[asset] = Times(state.first_ts, state.last_ts)
        self._times[asset] = times
        if len(group.replicas) > 1:
            self._replicated_accounts.add(account)
        if group.reported_by_leader:
            self._led_streams.append(group)
            self._subjects[asset] = state.num_subjects
            if stream.mirror or stream.sources:
                self._origins[asset] = _origins_of(stream, asset)
        if stream.consumer_detail:
            self._add_consumers(asset, stream.consumer_detail)

    def _add_consumers(self, stream: Asset, consumers: list[wire.Consumer | None]) -> None:
        groups, group_of, wants_acks = self._groups, self._group, self._removes_on_ack(stream)
        # The names that are held already, which are quicker to look up than new ones.
        domain, account, name = stream.domain, stream.account, stream.stream
        for consumer in filter(None, consumers):
            asset, delivered = Asset(domain, account, name, consumer.name), consumer.delivered
            group = group_of(
                asset, consumer.cluster, consumer.created, 0, delivered.consumer_seq, delivered.stream_seq
            )
            groups[group.asset] = group
            if len(group.replicas) < 3:
                self._small_consumers.append(group)
            if wants_acks and group.reported_by_leader:
                self._acks[group.asset] = _acks_of(consumer)

    def finish(self, jsz: wire.Jsz) -> ServerView:
        """`jsz` is the last part."""
        varz, accounts = self._varz, self._accounts
        if jsz.server_id != varz.server_id:
            raise ReadError(
                "bad_reply",
                "two different servers answered at this address; unless one has just restarted, name each "
                "server as a target, and not a load balancer",
            )
        if len(accounts) < jsz.accounts and self._streams_listed < jsz.streams:
            raise ReadError(
                "bad_reply",
                f"/jsz lists {len(accounts)} of {jsz.accounts} accounts; a proxy may be dropping the query",
            )
        clustered = bool(
            jsz.meta_cluster or varz.cluster.cluster_port or varz.cluster.urls or varz.gateway.name
        )
        state: ServerState = "ready"
        if jsz.disabled:
            state = "disabled"
        elif clustered and not jsz.meta_cluster:
            state = "booting"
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
            api_level=jsz.api.level,
            sends_delete_ranges=(varz.feature_flags or {}).get("js_raft_delete_range", False),
        )
        view = ServerView(
            server,
            clustered,
            jsz.now,
            varz.system_account,
            reloaded_at=varz.config_load_time if varz.config_load_time != varz.start else None,
            has_route_port=bool(varz.cluster.cluster_port),
            has_gateway=bool(varz.gateway.name),
            configured_gateways=frozenset(remote.name for remote in varz.gateway.gateways or ()),
            stand_ins=self._stand_ins,
            accounts=accounts,
        )
        if state == "ready":
            view.server = self._with_usage(server, jsz)
            view.groups, view.streams = self._groups, self._streams
            view.led_streams, view.streams_digest = self._led_streams, self._streams_digest
            view.small_consumers = self._small_consumers
            view.times, view.origins, view.acks = self._times, self._origins, self._acks
            view.subjects, view.replicated_accounts = self._subjects, self._replicated_accounts
            if meta := jsz.meta_cluster:
                view.meta = self._meta_group(meta, server.domain)
                view.server = _with_api_figures(view, meta)
                view.meta_heard = {
                    peer.name: peer.active / 1e9 for peer in meta.replicas or () if peer.active > 0
                }
        return view

    def _with_usage(self, server: Server, jsz: wire.Jsz) -> Server:
        return replace(
            server,
            storage={
                "file": Usage(
                    jsz.storage, max(jsz.config.max_storage, 0) or None, _unwrapped(jsz.reserved_storage)
                ),
                "memory": Usage(
                    jsz.memory, max(jsz.config.max_memory, 0) or None, _unwrapped(jsz.reserved_memory)
                ),
            },
            replicas={"stream": len(self._streams), "consumer": len(self._groups) - len(self._streams)},
            connected_servers=self._varz.remotes,
            largest_streams=largest_of(self._large_streams()),
            cpu=_cpu_share(self._varz),
            read_at=jsz.now.timestamp() if jsz.now else None,
            ha_assets=max(0, jsz.ha_assets - 1) if jsz.meta_cluster else None,
            max_ha_assets=max(0, jsz.limits.max_ha_assets) if jsz.limits else None,
            default_max_consumers=max(0, jsz.limits.default_max_consumers) if jsz.limits else 0,
        )

    def _large_streams(self) -> list[Group]:
        """The sizes alone are much quicker to go through than the streams."""
        least = min(heapq.nlargest(LARGEST_STREAMS, self._sizes), default=0)
        return [stream for stream, size in zip(self._streams, self._sizes, strict=True) if size >= least]

    def _meta_group(self, meta: wire.MetaCluster, domain: str) -> Group:
        # On 2.12 a leader whose Raft node has stopped on a write error still names itself, and lists nobody.
        has_stopped = meta.leader == self._name and meta.cluster_size > 1 and not meta.replicas
        leads = meta.leader == self._name and not has_stopped
        leader, replicas = self._replicas("" if has_stopped else meta.leader, meta.replicas or [], leads)
        listed = {short_name(peer.name) for peer in meta.replicas or ()}
        # Without a leader, 2.15 lists every member. A server that is not among them has been renamed.
        if not leader and len(listed) == meta.cluster_size and listed.isdisjoint(own_names(self._name)):
            replicas = tuple(replica for replica in replicas if replica.server != self._name)
        return Group(Asset(domain), "", leader, leads, replicas, wanted=max(meta.cluster_size, len(replicas)))

    def _group(
        self,
        asset: Asset,
        cluster: wire.Cluster | None,
        created: str,
        size: int,
        messages: int,
        last_seq: int,
        first_seq: int = 0,
        last_ts: str = "",
    ) -> Group:
        """The hot path: it runs for every replica in the system, at every poll."""
        if cluster is None or not cluster.replicas:
            raft_group = cluster.raft_group if cluster else ""
            return Group(
                asset,
                self._cluster,
                self._name,
                True,
                self._alone,
                raft_group,
                created,
                "",
                size,
                messages,
                last_seq,
                first_seq,
                last_ts,
            )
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
        replica_set = self._replica_sets.get(likeness := tuple(key))
        if replica_set is None:
            replica_set = self._replica_sets[likeness] = self._replicas(
                cluster.leader, cluster.replicas, leads
            )
        leader, replicas = replica_set
        raft_group, since = cluster.raft_group, cluster.leader_since
        now, before = self._shared.groups, self._shared.groups_before
        known = (before.get(asset) or now.get(asset)) if leads else (now.get(asset) or before.get(asset))
        if known is not None and known.raft_group == raft_group:
            asset, raft_group = known.asset, known.raft_group
            if known.created == created:
                created = known.created
            if known.leader_since == since:
                since = known.leader_since
        group = Group(
            asset,
            self._cluster,
            leader,
            leads,
            replicas,
            raft_group,
            created,
            since,
            size,
            messages,
            last_seq,
            first_seq,
            last_ts,
        )
        # The followers most often say the same, and then share one record.
        if known is not None and known.replicas is replicas and known.messages == messages and known == group:
            return known
        if known is None or not leads:
            now[asset] = group
        return group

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
        return _held_once(leader or None, tuple(replicas[name] for name in sorted(replicas)))


@lru_cache(maxsize=4096)
def _held_once(leader: str | None, replicas: tuple[Replica, ...]) -> tuple[str | None, tuple[Replica, ...]]:
    """So that equal ones from any server and poll are identical, which makes them quick to compare."""
    return leader, replicas


def _unwrapped(size: int) -> int:
    """A server's sum can go below zero, which it reports as a huge number."""
    return size if size < 2**63 else 0


def _use_of(account: wire.Account) -> AccountUse:
    used: dict[Storage, int] = {"file": account.storage, "memory": account.memory}
    limits: dict[Storage, int] = {"file": account.reserved_storage, "memory": account.reserved_memory}
    return AccountUse(
        {storage: _unwrapped(size) for storage, size in used.items()},
        {storage: limit for storage, limit in limits.items() if 0 < limit < 2**63}
        if any(limits.values())
        else None,
        tuple(storage for storage, limit in limits.items() if not 0 <= limit < 2**63),
    )


def _declared_move(group: Group, desired: wire.Desired) -> OngoingMove | None:
    wanted, members = {short_name(peer.name) for peer in desired.replicas or ()}, set(group.members)
    if desired.origin and desired.origin.replicas != len(wanted):
        return None  # It is being scaled.
    if not wanted:
        return OngoingMove()  # Until the meta leader has answered, there is only a status.
    return OngoingMove(tuple(sorted(members - wanted)), tuple(sorted(wanted - members)))


def _cpu_share(varz: wire.Varz) -> float | None:
    cores = min(filter(None, (varz.cores, varz.gomaxprocs)), default=0)
    return max(0, varz.cpu) / 100 / cores if cores and varz.cpu is not None else None


def _with_api_figures(view: ServerView, meta: wire.MetaCluster) -> Server:
    server = replace(view.server, api_pending=meta.pending)
    if meta.snapshot is None or meta.snapshot.last_duration <= 0:
        return server
    return replace(
        server,
        meta_snapshot_seconds=meta.snapshot.last_duration / 1e9,
        meta_snapshot_age=view.age_of(meta.snapshot.last_time),
    )


def _acks_of(consumer: wire.Consumer) -> Acks:
    awaited = max(0, consumer.num_ack_pending)
    is_idle = not (awaited or consumer.num_pending)
    return Acks(consumer.ack_floor.stream_seq, consumer.delivered.stream_seq, awaited, is_idle)


def _origins_of(stream: wire.Stream, asset: Asset) -> list[Origin]:
    origins = []
    for origin in filter(None, (stream.mirror, *(stream.sources or ()))):
        api = origin.external.api if origin.external else ""
        origins.append(
            Origin(
                stream=origin.name,
                is_mirror=origin is stream.mirror,
                api=api,
                account=asset.account if api in ("", f"$JS.{asset.domain}.API") else "",
                silent_for=origin.active / 1e9 if origin.active >= 0 else None,
                error=origin.error.description if origin.error else "",
            )
        )
    return origins


def as_its_leader_sees_it(name: str, peer: wire.Peer) -> Replica:
    lag = int(min(max(peer.lag, 0), 2**62))
    if peer.offline:
        return Replica(name, "offline", False, lag)
    if peer.active > _SILENCE_NANOSECONDS:
        return Replica(name, "silent", False, lag)
    # Zero means "never", but also "while this reply was being made". The merge settles which.
    return Replica(name, "heard" if peer.active > 0 else "unknown", peer.current, lag)

"""Merges the servers' records of each group into one. The leader's wins."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nats_balance.model.snapshot import Asset, Group, Replica, StreamConfig
from nats_balance.reconcile.server_view import ServerView


def merge_records(records: Mapping[str, Group]) -> Group:
    """Make one group from each server's record of it. They differ during elections and partitions."""
    # A starting server lists a replicated asset as its own R1.
    shared = {name: record for name, record in records.items() if len(record.replicas) > 1} or records
    votes = Counter(record.leader for record in shared.values() if record.leader)
    # A leader that answered and does not claim the group has stepped down, whatever its followers think.
    standing = [name for name in votes if name not in shared or shared[name].reported_by_leader]
    if not standing:
        fullest = max(shared.values(), key=lambda record: len(record.replicas))
        return replace(fullest, leader=None, reported_by_leader=False)

    def support(name: str) -> tuple[int, bool, int, str]:
        # A deposed leader keeps its claim for 20 s, so on a tie believe whoever names another.
        heard = sum(replica.contact == "heard" for replica in shared[name].replicas) if name in shared else 0
        return votes[name], name not in shared, heard, name

    leader = max(standing, key=support)
    if leader not in shared:
        return max(
            (record for record in shared.values() if record.leader == leader),
            key=lambda record: len(record.replicas),
        )
    return _with_unheard_settled(shared[leader], shared)


def _with_unheard_settled(group: Group, records: Mapping[str, Group]) -> Group:
    def settled(replica: Replica) -> Replica:
        if replica.contact != "unknown":
            return replica
        own = records.get(replica.server)
        following = own.leader == group.leader if own else replica.current
        return replace(replica, contact="heard" if following else "silent")

    return replace(group, replicas=tuple(map(settled, group.replicas)))


def renamed(group: Group, names: Mapping[str, str]) -> Group:
    if not any(replica.server in names for replica in group.replicas):
        return group
    replicas = {(name := names.get(r.server, r.server)): replace(r, server=name) for r in group.replicas}
    return replace(group, replicas=tuple(replicas[name] for name in sorted(replicas)))


def merge_groups(
    views: Sequence[ServerView], names: Mapping[str, str]
) -> tuple[list[Group], dict[Asset, StreamConfig]]:
    """Merge one domain's groups. `names` has the real names of peers that some server could not name."""
    merged: dict[Asset, Group] = {}
    disputed: set[Asset] = set()
    stream_configs: dict[Asset, StreamConfig] = {}
    for view in views:
        for asset, config in view.stream_configs.items():
            # An old server may not show the API level that a stream needs.
            if config.api_level >= stream_configs.get(asset, config).api_level:
                stream_configs[asset] = config
        for asset, record in view.groups.items():
            other = merged.setdefault(asset, record)
            if other.leader != record.leader:
                disputed.add(asset)
            elif record.reported_by_leader:
                merged[asset] = record

    by_name = {view.server.name: view for view in views if view.server.state == "ready"}
    all_heard: dict[tuple[Replica, ...], bool] = {}
    groups = []
    short_or_long: dict[Asset, Group] = {}
    for asset, group in merged.items():
        heard = all_heard.get(group.replicas)
        if heard is None:
            heard = all_heard[group.replicas] = all(replica.contact == "heard" for replica in group.replicas)
        if not (heard and group.reported_by_leader) or asset in disputed:
            group = merge_records({name: r.groups[asset] for name, r in by_name.items() if asset in r.groups})
            group = renamed(group, names)
        own_config = None if asset.consumer else stream_configs.get(asset)
        if own_config and asset in disputed and group.leader in by_name:
            # A stray copy from before the stream was made again has a config of its own.
            of_leader = by_name[group.leader].stream_configs.get(asset, own_config)
            own_config = stream_configs[asset] = replace(of_leader, api_level=own_config.api_level)
        if own_config and own_config.before_repair:
            wanted = max(own_config.before_repair, own_config.replicas)
            wanted = 0 if wanted == len(group.replicas) else wanted
            group = short_or_long[asset] = replace(group, wanted=wanted, in_repair=True)
        elif own_config and own_config.replicas != len(group.replicas):
            group = short_or_long[asset] = replace(group, wanted=own_config.replicas)
        groups.append(group)
    if short_or_long:
        groups = [_sized_like_its_stream(group, short_or_long) for group in groups]
    return groups, stream_configs


def _sized_like_its_stream(group: Group, streams: Mapping[Asset, Group]) -> Group:
    """Consumer configs are too bulky to fetch. A consumer on all its stream's servers has its size."""
    stream = streams.get(group.asset.parent) if group.asset.consumer else None
    if (
        stream
        and stream.wanted
        and len(group.replicas) > 1
        and (len(group.replicas) == len(stream.replicas) or len(group.replicas) > stream.size)
    ):
        return replace(group, wanted=stream.size, in_repair=stream.in_repair)
    return group

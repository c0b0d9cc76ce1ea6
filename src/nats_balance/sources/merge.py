"""Merges the servers' views of each group into one. The leader's view wins."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nats_balance.snapshot import Asset, Group, Placement, Replica
from nats_balance.sources.catch_up import with_own_word
from nats_balance.sources.reading import Reading

_FIRST_ELECTION_SECONDS = 10


def settle(views: Mapping[str, Group]) -> Group:
    """One group from the views of it, by server. They differ during elections and partitions."""
    # A starting server lists a replicated asset as its own R1.
    shared = {name: view for name, view in views.items() if len(view.replicas) > 1} or views
    votes = Counter(view.leader for view in shared.values() if view.leader)
    # A leader that answered and does not claim the group has stepped down, whatever its followers think.
    standing = [name for name in votes if name not in shared or shared[name].witnessed]
    if not standing:
        fullest = max(shared.values(), key=lambda view: len(view.replicas))
        return replace(fullest, leader=None, witnessed=False)

    def support(name: str) -> tuple[int, bool, int, str]:
        # A deposed leader keeps its claim for 20 s, so on a tie believe whoever names another.
        heard = sum(replica.contact == "heard" for replica in shared[name].replicas) if name in shared else 0
        return votes[name], name not in shared, heard, name

    leader = max(standing, key=support)
    if leader not in shared:
        return max(
            (view for view in shared.values() if view.leader == leader), key=lambda view: len(view.replicas)
        )
    return _with_unheard_settled(shared[leader], shared)


def _with_unheard_settled(group: Group, views: Mapping[str, Group]) -> Group:
    def settled(replica: Replica) -> Replica:
        if replica.contact != "unknown":
            return replica
        own = views.get(replica.server)
        following = own.leader == group.leader if own else replica.current
        return replace(replica, contact="heard" if following else "silent")

    return replace(group, replicas=tuple(map(settled, group.replicas)))


def renamed(group: Group, names: Mapping[str, str]) -> Group:
    if not any(replica.server in names for replica in group.replicas):
        return group
    replicas = {(name := names.get(r.server, r.server)): replace(r, server=name) for r in group.replicas}
    return replace(group, replicas=tuple(replicas[name] for name in sorted(replicas)))


def merge_groups(
    readings: Sequence[Reading], names: Mapping[str, str]
) -> tuple[list[Group], list[Placement]]:
    """The groups of one domain. `names` has the real names of peers that some server could not name."""
    merged: dict[Asset, Group] = {}
    disputed: set[Asset] = set()
    placements: dict[Asset, Placement] = {}
    for reading in readings:
        placements |= reading.placements
        for asset, view in reading.groups.items():
            other = merged.setdefault(asset, view)
            if other.leader != view.leader:
                disputed.add(asset)
            elif view.witnessed:
                merged[asset] = view

    by_name = {reading.server.name: reading for reading in readings if reading.server.state == "ready"}
    all_heard: dict[tuple[Replica, ...], bool] = {}
    groups = []
    short_or_long: dict[Asset, Group] = {}
    for asset, group in merged.items():
        heard = all_heard.get(group.replicas)
        if heard is None:
            heard = all_heard[group.replicas] = all(replica.contact == "heard" for replica in group.replicas)
        if not (heard and group.witnessed) or asset in disputed:
            group = settle({name: r.groups[asset] for name, r in by_name.items() if asset in r.groups})
            if _in_passing(group, by_name):
                continue
            group = renamed(group, names)
        placement = None if asset.consumer else placements.get(asset)
        if placement and placement.replicas != len(group.replicas):
            group = short_or_long[asset] = replace(group, wanted=placement.replicas)
        groups.append(group)
    if short_or_long:
        groups = [_sized_like_its_stream(group, short_or_long) for group in groups]
    return with_own_word(groups, by_name), list(placements.values())


def _sized_like_its_stream(group: Group, streams: Mapping[Asset, Group]) -> Group:
    """Consumer configs are too bulky to fetch. A consumer on all its stream's servers has its size."""
    stream = streams.get(group.asset.parent) if group.asset.consumer else None
    if (
        stream
        and len(group.replicas) > 1
        and (len(group.replicas) == len(stream.replicas) or len(group.replicas) > stream.size)
    ):
        return replace(group, wanted=stream.size)
    return group


def _in_passing(group: Group, readings: Mapping[str, Reading]) -> bool:
    """It is being created or deleted, and the servers were read on either side of that."""
    if group.witnessed:
        return False
    if group.asset.consumer and group.leader in readings:
        return True
    age = next((r.age_of(group.created) for r in readings.values() if group.asset in r.groups), None)
    return age is not None and 0 <= age < _FIRST_ELECTION_SECONDS

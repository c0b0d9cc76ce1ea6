"""The fewest step-downs that even out one cluster's leaders: streams first, then consumers."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nats_balance.analysis.colocation import is_judged, most_shared
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.flow import Network
from nats_balance.analysis.leaders import possible_leaders
from nats_balance.model.snapshot import Asset, Group, Kind


class AlikeGroups(NamedTuple):
    """Interchangeable groups: the same servers may lead them, and the same one does."""

    possible_leaders: tuple[str, ...]
    leader: str

    def barred_from(self, server: str) -> "AlikeGroups":
        return AlikeGroups(
            tuple(candidate for candidate in self.possible_leaders if candidate != server), self.leader
        )


class SharingLimit(NamedTuple):
    """Streams that are interchangeable: at most `room` of each one's candidates may end on `server`."""

    server: str
    room: int
    candidates: tuple[tuple[AlikeGroups, int], ...]


GroupsByLikeness = dict[AlikeGroups, list[Group]]


@dataclass(frozen=True)
class Start:
    """What a plan by load has settled already."""

    leaders: Mapping[Asset, str] = field(default_factory=dict)
    """They stand for the real ones."""
    pinned: Collection[Asset] = ()
    """These stay there, unless the server may not lead them, or has too many of a stream's consumers."""


def choose_leaders(
    cluster: ClusterFacts, drained: Collection[str], start: Start | None = None
) -> dict[Asset, str]:
    """Return the next leader of every replicated group."""
    start = start or Start()
    servers = sorted(_planned_servers(cluster, drained))
    leaders = _solve(servers, _by_likeness(cluster, "stream", drained, start), {})
    free: GroupsByLikeness = defaultdict(list)
    limits: dict[SharingLimit, list[GroupsByLikeness]] = defaultdict(list)
    by_stream: dict[Asset, GroupsByLikeness] = defaultdict(dict)
    start = _within_sharing_limits(cluster, start, leaders)
    for alike, groups in _by_likeness(cluster, "consumer", drained, start).items():
        for group in groups:
            by_stream[group.asset.parent].setdefault(alike, []).append(group)
    settings = cluster.settings.leader_colocation
    for stream, by_likeness in by_stream.items():
        consumers = sum(map(len, by_likeness.values()))
        if settings.enabled and stream in leaders and is_judged(stream, consumers, settings):
            _limit_sharing(by_likeness, leaders[stream], most_shared(consumers, settings), free, limits)
        else:
            for alike, groups in by_likeness.items():
                free[alike] += groups
    return leaders | _solve(servers, free, limits)


def _planned_servers(cluster: ClusterFacts, drained: Collection[str]) -> set[str]:
    # A server in maintenance keeps what it leads unless it is drained, and gets nothing new.
    return {server.name for server in cluster.members if not server.maintenance or server.name in drained}


def _within_sharing_limits(cluster: ClusterFacts, start: Start, streams: Mapping[Asset, str]) -> Start:
    settings = cluster.settings.leader_colocation
    if not start.pinned or not settings.enabled:
        return start
    consumers: Counter[Asset] = Counter()
    sharing = defaultdict(list)
    for cohort in cluster.replicated("consumer"):
        for asset in (group.asset for group in cohort.groups):
            stream = asset.parent
            consumers[stream] += 1
            if asset in start.pinned and start.leaders.get(asset, cohort.leader) == streams.get(stream):
                sharing[stream].append(asset)
    freed = {
        asset
        for stream, own in sharing.items()
        if is_judged(stream, consumers[stream], settings)
        for asset in sorted(own)[most_shared(consumers[stream], settings) :]
    }
    return Start(start.leaders, set(start.pinned) - freed)


def _by_likeness(
    cluster: ClusterFacts, kind: Kind, drained: Collection[str], start: Start
) -> GroupsByLikeness:
    servers = _planned_servers(cluster, drained)
    by_likeness: GroupsByLikeness = defaultdict(list)
    for cohort in cluster.replicated(kind):
        if cohort.leader is not None and cohort.leader in servers:
            possible = possible_leaders(cohort, servers.difference(drained)) or (cohort.leader,)
            if not (start.leaders or start.pinned):
                by_likeness[AlikeGroups(possible, cohort.leader)] += cohort.groups
                continue
            for group in cohort.groups:
                leader = start.leaders.get(group.asset, cohort.leader)
                is_pinned = group.asset in start.pinned and leader in possible
                by_likeness[AlikeGroups((leader,) if is_pinned else possible, leader)].append(group)
    # Sorted, so that the order of the servers' replies cannot change the plan.
    return {alike: _last_to_move_first(by_likeness[alike]) for alike in sorted(by_likeness)}


def _last_to_move_first(groups: list[Group]) -> list[Group]:
    """Spare the groups that an earlier run may have moved: the newly elected, or else the oldest."""
    by_age = sorted(groups, key=lambda group: (group.created, group.asset))
    return sorted(by_age, key=lambda group: group.leader_since, reverse=True)


def _limit_sharing(
    by_likeness: GroupsByLikeness,
    server: str,
    room: int,
    free: GroupsByLikeness,
    limits: dict[SharingLimit, list[GroupsByLikeness]],
) -> None:
    """Sort one stream's consumers into free ones, and those that compete for its leader's server.

    Whatever can be settled here without losing the optimum is, because it keeps the network small.
    """
    # Where the same servers may lead all, swapping one that leaves for one that arrives only adds a move.
    same_choice = len({alike.possible_leaders for alike in by_likeness}) == 1
    candidates: GroupsByLikeness = {}
    for alike, groups in by_likeness.items():
        if server not in alike.possible_leaders or alike.possible_leaders == (server,):
            free[alike] += groups
            if server in alike.possible_leaders:
                room -= len(groups)
        elif same_choice and alike.leader == server:
            free[alike] += groups[:room]
            free[alike.barred_from(server)] += groups[room:]
            room -= len(groups)
        else:
            candidates[alike] = groups
    room = max(room, 0)
    for alike, groups in candidates.items():
        free[alike.barred_from(server)] += groups[room:]
        candidates[alike] = groups[:room]
    if sum(map(len, candidates.values())) > room:
        limits[
            SharingLimit(server, room, tuple((alike, len(groups)) for alike, groups in candidates.items()))
        ].append(candidates)
    else:
        for alike, groups in candidates.items():
            free[alike] += groups


def _solve(
    servers: Sequence[str], free: GroupsByLikeness, limits: Mapping[SharingLimit, list[GroupsByLikeness]]
) -> dict[Asset, str]:
    network = Network(servers)
    for alike, groups in free.items():
        network.supply(alike, len(groups))
        for server in alike.possible_leaders:
            network.connect(alike, server, cost=int(server != alike.leader))
    for number, (limit, streams) in enumerate(limits.items()):
        network.connect(number, limit.server, limit.room * len(streams))
        for alike, each in limit.candidates:
            network.supply((number, alike), each * len(streams))
            for server in alike.possible_leaders:
                network.connect(
                    (number, alike),
                    number if server == limit.server else server,
                    cost=int(server != alike.leader),
                )
    flow = network.cheapest_even_flow()

    leaders: dict[Asset, str] = {}
    for alike, groups in free.items():
        staying_first = sorted(_one_by_one(flow[alike]), key=alike.leader.__ne__)
        assets = (group.asset for group in _last_to_move_first(groups))
        leaders.update(zip(assets, staying_first, strict=True))
    for number, (limit, streams) in enumerate(limits.items()):
        # Dealing the limit's places out in turn keeps every stream within its room.
        turns = itertools.cycle(streams)
        for alike, _ in limit.candidates:
            for stream in itertools.islice(turns, flow[number, alike].get(number, 0)):
                leaders[stream[alike].pop().asset] = limit.server
            rest = (group.asset for stream in streams for group in stream[alike])
            leaders.update(zip(rest, _one_by_one(flow[number, alike]), strict=True))
    return leaders


def _one_by_one(flow: Mapping[object, int]) -> Iterator[str]:
    for server, units in flow.items():
        if isinstance(server, str):
            yield from itertools.repeat(server, units)

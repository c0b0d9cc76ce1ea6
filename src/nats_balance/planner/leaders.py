"""The fewest step-downs that even out one cluster's leaders: streams first, then consumers."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.colocation import is_judged
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.flow import Network
from nats_balance.config.checks import LeaderColocation
from nats_balance.snapshot import Asset, Group, Kind


class Lot(NamedTuple):
    """Groups that are interchangeable: the same servers may lead them, and the same one does."""

    seats: tuple[str, ...]
    leader: str

    def barred_from(self, server: str) -> "Lot":
        return Lot(tuple(seat for seat in self.seats if seat != server), self.leader)


class Gate(NamedTuple):
    """Streams that are interchangeable: at most `room` of each one's candidates may end on `server`."""

    server: str
    room: int
    candidates: tuple[tuple[Lot, int], ...]


Lots = dict[Lot, list[Group]]


def choose_leaders(cluster: ClusterFacts, drained: Collection[str]) -> dict[Asset, str]:
    """The next leader of every replicated group."""
    servers = sorted(server.name for server in cluster.members)
    leaders = _solve(servers, _lots(cluster, "stream", drained), {})
    free: Lots = defaultdict(list)
    gates: dict[Gate, list[Lots]] = defaultdict(list)
    by_stream: dict[Asset, Lots] = defaultdict(dict)
    for lot, groups in _lots(cluster, "consumer", drained).items():
        for group in groups:
            by_stream[group.asset.parent].setdefault(lot, []).append(group)
    settings = cluster.settings.leader_colocation
    for stream, lots in by_stream.items():
        consumers = sum(map(len, lots.values()))
        if settings.enabled and stream in leaders and is_judged(stream, consumers, settings):
            _limit_sharing(lots, leaders[stream], _most_shared(consumers, settings), free, gates)
        else:
            for lot, groups in lots.items():
                free[lot] += groups
    return leaders | _solve(servers, free, gates)


def _lots(cluster: ClusterFacts, kind: Kind, drained: Collection[str]) -> Lots:
    servers = {server.name for server in cluster.members}
    lots: Lots = defaultdict(list)
    for cohort in cluster.replicated(kind):
        if cohort.leader is not None and cohort.leader in servers:
            lots[Lot(_seats(cohort, servers.difference(drained)) or (cohort.leader,), cohort.leader)] += (
                cohort.groups
            )
    # Sorted, so that the order of the servers' replies cannot change the plan.
    return {lot: sorted(lots[lot], key=lambda group: group.asset) for lot in sorted(lots)}


def _seats(cohort: Cohort, open_servers: set[str]) -> tuple[str, ...]:
    # A group with more members than it should have is being moved, and we cannot tell which will leave.
    if len(cohort.members) != cohort.size:
        return ()
    return tuple(sorted(open_servers.intersection(cohort.healthy or ())))


def _most_shared(consumers: int, settings: LeaderColocation) -> int:
    """By the check's own comparison, which rounding could otherwise contradict."""
    most = min(consumers, int(settings.threshold * consumers) + 1)
    while most / consumers > settings.threshold:
        most -= 1
    return most


def _limit_sharing(lots: Lots, server: str, room: int, free: Lots, gates: dict[Gate, list[Lots]]) -> None:
    """Sort one stream's consumers into free lots, and a gate for those that compete for its leader's server.

    Whatever can be settled here without losing the optimum is, because it keeps the network small.
    """
    # Where all have the same seats, swapping one that leaves for one that arrives only adds a move.
    same_seats = len({lot.seats for lot in lots}) == 1
    candidates: Lots = {}
    for lot, groups in lots.items():
        if server not in lot.seats or lot.seats == (server,):
            free[lot] += groups
            room -= len(groups) if server in lot.seats else 0
        elif same_seats and lot.leader == server:
            free[lot] += groups[:room]
            free[lot.barred_from(server)] += groups[room:]
            room -= len(groups)
        else:
            candidates[lot] = groups
    room = max(room, 0)
    for lot, groups in candidates.items():
        free[lot.barred_from(server)] += groups[room:]
        candidates[lot] = groups[:room]
    if sum(map(len, candidates.values())) > room:
        gates[Gate(server, room, tuple((lot, len(groups)) for lot, groups in candidates.items()))].append(
            candidates
        )
    else:
        for lot, groups in candidates.items():
            free[lot] += groups


def _solve(servers: Sequence[str], free: Lots, gates: Mapping[Gate, list[Lots]]) -> dict[Asset, str]:
    network = Network(servers)
    for lot, groups in free.items():
        network.supply(lot, len(groups))
        for seat in lot.seats:
            network.connect(lot, seat, cost=int(seat != lot.leader))
    for number, (gate, streams) in enumerate(gates.items()):
        network.connect(number, gate.server, gate.room * len(streams))
        for lot, each in gate.candidates:
            network.supply((number, lot), each * len(streams))
            for seat in lot.seats:
                network.connect(
                    (number, lot), number if seat == gate.server else seat, cost=int(seat != lot.leader)
                )
    flow = network.cheapest_even_flow()

    leaders: dict[Asset, str] = {}
    for lot, groups in free.items():
        leaders.update(zip((group.asset for group in groups), _one_by_one(flow[lot]), strict=True))
    for number, (gate, streams) in enumerate(gates.items()):
        # Dealing the gate's places out in turn keeps every stream within its room.
        turns = itertools.cycle(streams)
        for lot, _ in gate.candidates:
            for stream in itertools.islice(turns, flow[number, lot].get(number, 0)):
                leaders[stream[lot].pop().asset] = gate.server
            rest = (group.asset for stream in streams for group in stream[lot])
            leaders.update(zip(rest, _one_by_one(flow[number, lot]), strict=True))
    return leaders


def _one_by_one(flow: Mapping[object, int]) -> Iterator[str]:
    for server, units in flow.items():
        if isinstance(server, str):
            yield from itertools.repeat(server, units)

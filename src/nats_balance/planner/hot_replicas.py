"""Spreads the replicas of hot streams, because following a stream costs about two thirds of leading it."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.model.snapshot import Asset
from nats_balance.planner.layout import Stream
from nats_balance.planner.safe_moves import SafeMoves, StreamMove

_HOT = 0.025
"""Of what the mean server carries."""
_START_RATIO = 1.2
_LEAST_GAP = 1.5
"""Between two servers, in the stream's own rate. At 1 the move would merely swap them."""


def carried_rates(cluster: ClusterFacts, rates: Mapping[Asset, float]) -> dict[Asset, float]:
    """Return the messages a second that each replica of a stream handles, with its consumers' part."""
    carried: dict[Asset, float] = defaultdict(float)
    sizes = {group.asset: len(group.members) for cohort in cluster.cohorts for group in cohort.groups}
    for asset, members in sizes.items():
        if (rate := rates.get(asset)) and asset.parent in sizes:
            carried[asset.parent] += rate * members / sizes[asset.parent]
    return carried


class HotReplicas:
    def __init__(self, cluster: ClusterFacts, safe_moves: SafeMoves, rates: Mapping[Asset, float]) -> None:
        self._safe_moves, self._floor = safe_moves, cluster.settings.load_imbalance.min_rate
        self._carried = carried_rates(cluster, rates)
        self._servers = list(safe_moves.open_hosts)
        loads = self.loads()
        self._mean = sum(loads.values()) / max(1, len(self._servers))
        is_busy = max(loads.values(), default=0) >= self._floor / 2
        self.hot = {asset for asset, rate in self._carried.items() if is_busy and rate >= _HOT * self._mean}
        """Evening out counts and storage must leave these where they are."""

    def loads(self) -> dict[str, float]:
        loads = dict.fromkeys(self._safe_moves.layout.hosts, 0.0)
        for asset, stream in self._safe_moves.layout.streams.items():
            for name in loads.keys() & stream.members:
                loads[name] += self._carried.get(asset, 0)
        return loads

    def spread(self, may_move: Callable[[Asset], bool]) -> list[StreamMove]:
        """Return the moves that spread the hot replicas. The layout is left as they would leave it."""
        layout, loads, moves = self._safe_moves.layout, self.loads(), []
        busiest = max((loads[name] for name in self._servers), default=0)
        if busiest < max(self._floor, _START_RATIO * self._mean):
            return []
        streams = [
            layout.streams[asset] for asset in sorted(self.hot & layout.streams.keys()) if may_move(asset)
        ]
        while move := self._next(streams, loads):
            layout.move(layout.streams[move.group.asset], move.source, move.destination)
            loads[move.source] -= self._carried[move.group.asset]
            loads[move.destination] += self._carried[move.group.asset]
            moves.append(move)
        return moves

    def _next(self, streams: list[Stream], loads: Mapping[str, float]) -> StreamMove | None:
        """Pick the hottest stream of the busiest server that can give one, and of equals the smallest."""
        ranked = sorted(self._servers, key=lambda name: (-loads[name], name))
        streams = sorted(streams, key=lambda stream: (-self._carried[stream.group.asset], stream.bytes))
        for source in (name for name in ranked if loads[name] > self._mean):
            for stream in (stream for stream in streams if source in stream.members):
                highest = loads[source] - _LEAST_GAP * self._carried[stream.group.asset]
                lighter = [name for name in ranked if loads[name] <= highest]
                options = self._safe_moves.moves(stream, source, lighter) if lighter else []
                if options := [move for move in options if not move.crowds_a_zone]:
                    return min(options, key=lambda move: loads[move.destination])
        return None

"""Advice on the few stream moves that would end a finding about storage or replicas."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from itertools import islice

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.placement import placement_rules
from nats_balance.checks.model import Finding
from nats_balance.model.snapshot import Group, Storage, StreamConfig
from nats_balance.planner.safe_moves import SafeMoves, StreamMove

MOST_MOVES = 50
_LEAST_GAIN = 0.25
"""A move must lower the fuller server's load by this part of the bytes that it copies."""


@dataclass
class Advice:
    moves: list[StreamMove] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Route:
    """Streams that may all move from one server to another, smallest first."""

    source: str
    destination: str
    storage: Storage
    streams: list[tuple[Group, StreamConfig]]


_DESTINATIONS = 5
_Choice = tuple[_Route, int]


def advise(domain: DomainFacts, cluster: ClusterFacts, findings: list[Finding], drained: set[str]) -> Advice:
    """`findings` are the cluster's, about storage and replicas."""
    mover = _Mover(domain, cluster, drained)
    for finding in sorted(findings, key=lambda f: (f.storage is None, -f.weight, f.server_name)):
        server = finding.server_name or ""
        if finding.forced:
            mover.advice.notes.append(f"No move helps: {finding.message}")
        elif finding.storage:
            mover.ease_storage(server, "memory" if finding.storage == "memory" else "file")
        else:
            mover.even_replicas(server)
    mover.advice.notes = list(dict.fromkeys(mover.advice.notes))
    return mover.advice


class _Mover:
    def __init__(self, domain: DomainFacts, cluster: ClusterFacts, drained: set[str]) -> None:
        self.advice = Advice()
        self._settings, self._rules, self._drained = cluster.settings, placement_rules(cluster), drained
        self._safe_moves = SafeMoves(domain, cluster, drained)
        self._hosts = self._safe_moves.layout.hosts
        self._held = {server.name: server.replicas["stream"] for server in cluster.balanced}
        self._alike: dict[
            tuple[tuple[str, ...], tuple[str, ...], Storage], list[tuple[Group, StreamConfig]]
        ] = defaultdict(list)
        for group, placement in sorted(self._rules.streams, key=lambda item: (item[0].bytes, item[0].asset)):
            if len(group.replicas) == group.size:
                self._alike[placement.tags, group.members, placement.storage].append((group, placement))

    def ease_storage(self, server: str, storage: Storage) -> None:
        def too_full() -> bool:
            return (
                self._is_skewed(server, storage)
                or self._fill(server, storage) >= self._settings.storage_pressure.warning
            )

        def routes() -> list[_Route]:
            emptiest = sorted(self._held, key=lambda name: (self._fill(name, storage), name))
            return [route for route in self._routes({server}, emptiest) if route.storage == storage]

        why = "its streams are too large for the free space elsewhere, or would only shift the skew"
        self._repeat(f"{server}'s {storage} storage", too_full, routes, self._best_for_storage, why)

    def even_replicas(self, server: str) -> None:
        settings = self._settings.replica_imbalance
        mean = sum(self._held.values()) / len(self._held)
        overfull = self._held[server] > mean

        def uneven() -> bool:
            return not settings.low <= self._held[server] / mean <= settings.high

        def routes() -> list[_Route]:
            if overfull:
                return list(
                    self._routes({server}, sorted(self._held, key=lambda name: (self._held[name], name)))
                )
            return list(self._routes(self._held.keys(), [server]))

        why = "the servers that it may trade with hold about as many, or would get too full"
        self._repeat(f"{server}'s replica count", uneven, routes, self._best_for_count, why)

    def _repeat(
        self,
        what: str,
        needed: Callable[[], bool],
        routes: Callable[[], list[_Route]],
        choose: Callable[[list[_Route]], _Choice | None],
        why_none: str,
    ) -> None:
        before = len(self.advice.moves)
        while needed():
            if len(self.advice.moves) >= MOST_MOVES:
                self.advice.notes.append(
                    f"Only the first {MOST_MOVES} moves are listed; plan again after them."
                )
                return
            if not (choice := choose(open_routes := routes())):
                why = why_none if open_routes else "tags, zones or the number of servers allow none"
                further = "further " if len(self.advice.moves) > before else ""
                self.advice.notes.append(f"No {further}move helps {what}: {why}.")
                return
            self._move(*choice)

    def _routes(self, sources: Set[str], destinations: list[str]) -> Iterator[_Route]:
        """For each stream, to the first few destinations that it may go to."""
        allowed: dict[tuple[str, ...], list[str]] = {}
        for (tags, members, storage), streams in self._alike.items():
            if not streams or sources.isdisjoint(members):
                continue
            if tags not in allowed:
                eligible = set(self._rules.eligible(tags)) - self._drained
                allowed[tags] = [name for name in destinations if name in eligible]
            for source in filter(sources.__contains__, members):
                taken = {self._rules.fault_domain(member, tags) for member in members if member != source}
                spare = (
                    name
                    for name in allowed[tags]
                    if name not in members and self._rules.fault_domain(name, tags) not in taken
                )
                yield from (_Route(source, name, storage, streams) for name in islice(spare, _DESTINATIONS))

    def _best_for_storage(self, routes: list[_Route]) -> _Choice | None:
        options: list[tuple[float, _Choice]] = []
        for route in routes:
            source, destination = (route.source, route.storage), (route.destination, route.storage)
            full, empty = self._hosts[route.source], self._hosts[route.destination]
            if not full.limit[route.storage] or not empty.limit[route.storage]:
                continue
            # The size that would leave both equally full, or all the room there is; its neighbours are the
            # best picks.
            level = full.bytes_to_level_with(empty, route.storage)
            ideal = bisect.bisect(
                route.streams, min(level, self._room(route)), key=lambda item: item[0].bytes
            )
            for index in {0, max(0, ideal - 1), min(ideal, len(route.streams) - 1)}:
                if size := route.streams[index][0].bytes:
                    peak = max(self._fill(*source, -size), self._fill(*destination, size))
                    if peak <= self._fill(*source, -size * _LEAST_GAIN):
                        options.append((peak, (route, index)))
        # The server's rules are costly to apply, so they come last.
        options.sort(key=lambda option: option[0])
        return next((choice for _, choice in options if self._fits(*choice)), None)

    def _best_for_count(self, routes: list[_Route]) -> _Choice | None:
        useful = [route for route in routes if self._held[route.source] - self._held[route.destination] >= 2]
        useful.sort(key=lambda r: (self._held[r.destination] - self._held[r.source], r.streams[0][0].bytes))
        for route in useful:
            size = route.streams[0][0].bytes
            # Evening out the count must not cause storage skew.
            if not (size and self._is_skewed(route.destination, route.storage, size)) and self._fits(
                route, 0
            ):
                return route, 0
        return None

    def _fill(self, server: str, storage: Storage, change: float = 0) -> float:
        limit = self._hosts[server].limit[storage]
        return (self._hosts[server].used[storage] + change) / limit if limit else 0

    def _is_skewed(self, server: str, storage: Storage, gained: int = 0) -> bool:
        settings, total = self._settings.storage_skew, sum(self._fill(name, storage) for name in self._held)
        over_the_mean = self._fill(server, storage, gained) * len(self._held) > settings.info * total
        return over_the_mean and self._hosts[server].used[storage] + gained >= settings.min_bytes

    def _room(self, route: _Route) -> float:
        host = self._hosts[route.destination]
        return host.limit[route.storage] * self._settings.storage_pressure.warning - host.used[route.storage]

    def _fits(self, route: _Route, index: int) -> bool:
        return self._safe_move(route, index) is not None

    def _safe_move(self, route: _Route, index: int) -> StreamMove | None:
        stream = self._safe_moves.layout.streams[route.streams[index][0].asset]
        return self._safe_moves.move_towards(stream, route.source, route.destination)

    def _move(self, route: _Route, index: int) -> None:
        move = self._safe_move(route, index)
        assert move
        # It leaves the candidates: the server refuses a second move of a stream while one is under way.
        route.streams.pop(index)
        layout = self._safe_moves.layout
        layout.move(layout.streams[move.group.asset], route.source, route.destination)
        self._held[route.source] -= 1
        self._held[route.destination] += 1
        self.advice.moves.append(move)

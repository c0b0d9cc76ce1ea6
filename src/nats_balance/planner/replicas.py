"""Advice on stream moves that ease storage and replica skew. Greedy, and never carried out by us."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.placement import placement_rules
from nats_balance.checks.model import Finding
from nats_balance.snapshot import STORAGES, Group, Placement, Storage

MOST_MOVES = 50
_LEAST_GAIN = 0.25
"""A move must lower the fuller server's load by this part of the bytes that it copies."""


@dataclass(frozen=True)
class StreamMove:
    group: Group
    source: str
    destination: str
    steering_tag: str | None
    """A tag that only the destination has. Without one, the server picks the destination itself."""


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
    streams: list[tuple[Group, Placement]]


_Choice = tuple[_Route, int]


def advise(cluster: ClusterFacts, findings: list[Finding], drained: set[str]) -> Advice:
    """`findings` are the cluster's, about storage and replicas."""
    mover = _Mover(cluster, drained)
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
    def __init__(self, cluster: ClusterFacts, drained: set[str]) -> None:
        self.advice = Advice()
        self._settings, self._rules, self._drained = cluster.settings, placement_rules(cluster), drained
        usage = {
            (server.name, storage): server.storage[storage]
            for server in cluster.members
            for storage in STORAGES
        }
        self._used = {key: value.used for key, value in usage.items()}
        self._reserved = {key: value.reserved for key, value in usage.items()}
        self._limit = {key: value.limit or 0 for key, value in usage.items()}
        self._held = {server.name: server.replicas["stream"] for server in cluster.members}
        self._alike: dict[tuple[tuple[str, ...], tuple[str, ...], Storage], list[tuple[Group, Placement]]] = (
            defaultdict(list)
        )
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
            return [route for route in self._routes() if (route.source, route.storage) == (server, storage)]

        why = "its streams are too large for the free space elsewhere, or would only shift the skew"
        self._repeat(f"{server}'s {storage} storage", too_full, routes, self._best_for_storage, why)

    def even_replicas(self, server: str) -> None:
        settings = self._settings.replica_imbalance
        mean = sum(self._held.values()) / len(self._held)
        overfull = self._held[server] > mean

        def uneven() -> bool:
            return not settings.low <= self._held[server] / mean <= settings.high

        def routes() -> list[_Route]:
            return [
                route
                for route in self._routes()
                if server == (route.source if overfull else route.destination)
            ]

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

    def _routes(self) -> Iterator[_Route]:
        for (tags, members, storage), streams in self._alike.items():
            spare = [
                name
                for name in self._rules.eligible(tags)
                if name not in members and name not in self._drained
            ]
            for source in filter(self._held.__contains__, members if streams else ()):
                taken = {self._rules.fault_domain(member, tags) for member in members if member != source}
                yield from (
                    _Route(source, name, storage, streams)
                    for name in spare
                    if self._rules.fault_domain(name, tags) not in taken
                )

    def _best_for_storage(self, routes: list[_Route]) -> _Choice | None:
        best, lowest = None, float("inf")
        for route in routes:
            source, destination = (route.source, route.storage), (route.destination, route.storage)
            own, other = self._limit[source], self._limit[destination]
            if not own or not other:
                continue
            # The size that would leave both equally full, or all the room there is; its neighbours are the
            # best picks.
            level = (self._used[source] * other - self._used[destination] * own) / (own + other)
            ideal = bisect.bisect(
                route.streams, min(level, self._room(route)), key=lambda item: item[0].bytes
            )
            below = (index for index in reversed(range(ideal)) if self._fits(route, index))
            for index in (next(below, ideal), ideal):
                if (
                    index < len(route.streams)
                    and self._fits(route, index)
                    and (size := route.streams[index][0].bytes)
                ):
                    peak = max(self._fill(*source, -size), self._fill(*destination, size))
                    if peak <= self._fill(*source, -size * _LEAST_GAIN) and peak < lowest:
                        best, lowest = (route, index), peak
        return best

    def _best_for_count(self, routes: list[_Route]) -> _Choice | None:
        useful = [
            r for r in routes if self._held[r.source] - self._held[r.destination] >= 2 and self._fits(r, 0)
        ]
        # Evening out the count must not cause storage skew.
        useful = [
            r
            for r in useful
            if not ((size := r.streams[0][0].bytes) and self._is_skewed(r.destination, r.storage, size))
        ]
        best = min(
            useful,
            key=lambda r: (self._held[r.destination] - self._held[r.source], r.streams[0][0].bytes),
            default=None,
        )
        return (best, 0) if best else None

    def _fill(self, server: str, storage: Storage, change: float = 0) -> float:
        limit = self._limit[server, storage]
        return (self._used[server, storage] + change) / limit if limit else 0

    def _is_skewed(self, server: str, storage: Storage, gained: int = 0) -> bool:
        settings, total = self._settings.storage_skew, sum(self._fill(name, storage) for name in self._held)
        over_the_mean = self._fill(server, storage, gained) * len(self._held) > settings.info * total
        return over_the_mean and self._used[server, storage] + gained >= settings.min_bytes

    def _room(self, route: _Route) -> float:
        key = route.destination, route.storage
        return self._limit[key] * self._settings.storage_pressure.warning - self._used[key]

    def _fits(self, route: _Route, index: int) -> bool:
        (group, placement), key = route.streams[index], (route.destination, route.storage)
        return (
            group.bytes < self._room(route) and self._reserved[key] + placement.max_bytes <= self._limit[key]
        )

    def _move(self, route: _Route, index: int) -> None:
        # It leaves the candidates: the server refuses a second move of a stream while one is under way.
        group, placement = route.streams.pop(index)
        for server, sign in ((route.source, -1), (route.destination, 1)):
            self._used[server, route.storage] += sign * group.bytes
            self._reserved[server, route.storage] += sign * placement.max_bytes
            self._held[server] += sign
        others = {tag for name, tags in self._rules.tags.items() if name != route.destination for tag in tags}
        steering = min(self._rules.tags[route.destination] - others, default=None)
        self.advice.moves.append(StreamMove(group, route.source, route.destination, steering))

"""Finds a place for every replica of the servers that are to be emptied."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from nats_balance.planner.layout import Layout, Stream
from nats_balance.planner.safe_moves import StreamMove

_MOST_TRIES = 20_000
_MOST_SEARCHED = 200
"""With more replicas than this, a search would not get far."""

Replica = tuple[Stream, str]
"""With the server that it must leave."""
Choices = Callable[[Stream, str], list[StreamMove]]


@dataclass
class Evacuation:
    moves: list[StreamMove] = field(default_factory=list)
    unplaced: list[Replica] = field(default_factory=list)
    """What is left over after the best attempt."""
    is_certain: bool = True
    """No other choices could place what is homeless."""


def replicas_on(layout: Layout, servers: Collection[str]) -> list[Replica]:
    return [
        (stream, name)
        for stream in layout.streams.values()
        for name in sorted(stream.members)
        if name in servers
    ]


def evacuate(layout: Layout, replicas: list[Replica], choices: Choices) -> Evacuation:
    """Find a place for each of the replicas. The layout is left as the moves would leave it."""
    replicas = sorted(replicas, key=lambda replica: (-_weight(replica[0]), replica[0].group.asset))
    search = _Search(layout, choices)
    attempt = search.largest_first(replicas)
    if not attempt.unplaced:
        return attempt
    search.undo(attempt.moves)
    # Where the server picks the destination, or R1 assets need room in passing, the order matters too.
    for any_order in (False, True):
        if (moves := search.exhaustively(replicas, any_order)) is not None:
            return Evacuation(moves)
    attempt.is_certain = search.tries < _MOST_TRIES or any(
        not choices(*replica) for replica in attempt.unplaced
    )
    for move in attempt.moves:
        search.make(move)
    return attempt


def _weight(stream: Stream) -> int:
    return max(stream.bytes, stream.config.max_bytes)


class _Search:
    def __init__(self, layout: Layout, choices: Choices) -> None:
        self._layout, self._choices = layout, choices
        self.tries = 0

    def make(self, move: StreamMove) -> None:
        self._layout.move(self._layout.streams[move.group.asset], move.source, move.destination)

    def undo(self, moves: list[StreamMove]) -> None:
        for move in reversed(moves):
            self._layout.move(self._layout.streams[move.group.asset], move.destination, move.source)

    def largest_first(self, replicas: list[Replica]) -> Evacuation:
        result = Evacuation(unplaced=replicas)
        while True:
            waiting, result.unplaced = result.unplaced, []
            for replica in waiting:
                if options := self._best_first(replica):
                    self.make(options[0])
                    result.moves.append(options[0])
                else:
                    result.unplaced.append(replica)
            if len(result.unplaced) in (0, len(waiting)):
                return result

    def exhaustively(self, replicas: list[Replica], any_order: bool) -> list[StreamMove] | None:
        if len(replicas) > _MOST_SEARCHED:
            self.tries = _MOST_TRIES
        made: list[StreamMove] = []
        dead_ends: set[frozenset[tuple[Replica, str]]] = set()

        def place(left: list[Replica], placed: frozenset[tuple[Replica, str]]) -> bool:
            if not left:
                return True
            if placed in dead_ends:
                return False
            for replica in left if any_order else left[:1]:
                self.tries += 1
                if self.tries >= _MOST_TRIES:
                    return False
                for move in self._best_first(replica):
                    self.make(move)
                    made.append(move)
                    if place(
                        [other for other in left if other != replica], placed | {(replica, move.destination)}
                    ):
                        return True
                    self.undo([made.pop()])
            dead_ends.add(placed)
            return False

        return made if place(replicas, frozenset()) else None

    def _best_first(self, replica: Replica) -> list[StreamMove]:
        storage = replica[0].config.storage

        def rank(move: StreamMove) -> tuple[bool, float, int, str]:
            host = self._layout.hosts[move.destination]
            # In twentieths, so that between servers that are about as full the number of streams decides.
            fill = (host.used[storage] + replica[0].bytes) / host.limit[storage] // 0.05
            return move.crowds_a_zone, fill, host.streams, host.name

        return sorted(self._choices(*replica), key=rank)

"""Moves streams until the servers hold about as many, and then until they are about as full.

Every step lowers the sum of the squared counts, or keeps that and lowers the same sum for storage.
So it ends, and where it ends a second plan finds nothing.
"""

import bisect
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import pairwise, product

from nats_balance.config.checks import StorageSkew
from nats_balance.model.snapshot import STORAGES, Asset, Storage
from nats_balance.planner.layout import Stream
from nats_balance.planner.nats_placement import Host
from nats_balance.planner.safe_moves import SafeMoves, StreamMove

_START_GAP, _END_GAP = 0.05, 0.02
"""Between two servers, as a part of the mean. They differ so that new messages do not set it off again."""
_SMALLEST_GAP = 2**20
_LEAST_GAIN = 0.25
"""A step must shift this part of the bytes that it copies."""


def even_out(safe_moves: SafeMoves, may_move: Callable[[Asset], bool]) -> list[StreamMove]:
    """Return the moves that even out the servers. The layout is left as they would leave it."""
    balancer = ReplicaBalancer(safe_moves, safe_moves.open_hosts, may_move)
    while balancer.hosts:
        made = len(balancer.moves)
        while balancer.move_for_counts(balancer.hosts, balancer.hosts) or balancer.chain_for_counts():
            pass
        for storage in STORAGES:
            gap = _START_GAP
            while balancer.step_for_storage(storage, max(gap * balancer.mean_used(storage), _SMALLEST_GAP)):
                gap = _END_GAP
        if len(balancer.moves) == made:
            break
    return balancer.moves


def is_skewed(host: Host, hosts: Iterable[Host], storage: Storage, settings: StorageSkew) -> bool:
    """Whether the check storage_skew would have a finding about it."""
    mean = statistics.fmean(other.fill(storage) for other in hosts)
    return host.fill(storage) > settings.info * mean and host.used[storage] >= settings.min_bytes


class _StreamIndex:
    """Each server's streams, in rows that the same rules apply to, smallest first."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[Hashable, list[Stream]]] = defaultdict(dict)

    def of(self, server: str) -> list[list[Stream]]:
        return [row for row in self._rows[server].values() if row]

    def add(self, stream: Stream) -> None:
        for name in stream.members:
            bisect.insort(
                self._rows[name].setdefault(_rules_of(stream, name), []), stream, key=_size_and_name
            )

    def remove(self, stream: Stream) -> None:
        for name in stream.members:
            row = self._rows[name][_rules_of(stream, name)]
            del row[bisect.bisect_left(row, _size_and_name(stream), key=_size_and_name)]


def _rules_of(stream: Stream, server: str) -> Hashable:
    config = stream.config
    return (
        (stream.members, config.tags, config.storage, config.max_bytes, config.api_level),
        stream.raft_groups(server).bit_length(),
        stream.temporary_raft_groups(server).bit_length(),
    )


def _size_and_name(stream: Stream) -> tuple[int, Asset]:
    return stream.bytes, stream.group.asset


def _nearest(row: list[Stream], size: float) -> list[Stream]:
    """Return the streams on either side of that size, and the smallest, which fits where they do not."""
    above = bisect.bisect(row, size, key=lambda stream: stream.bytes)
    return list(dict.fromkeys([*row[max(0, above - 1) : above + 1], row[0]]))


class ReplicaBalancer:
    def __init__(
        self, safe_moves: SafeMoves, hosts: Mapping[str, Host], may_move: Callable[[Asset], bool]
    ) -> None:
        self._safe_moves, self._layout = safe_moves, safe_moves.layout
        self.hosts = hosts
        self.moves: list[StreamMove] = []
        self._index = _StreamIndex()
        for asset, stream in self._layout.streams.items():
            # Not even from one member, because the streams of a row must be alike.
            if may_move(asset) and not any(safe_moves.lasting_hold(stream, name) for name in stream.members):
                self._index.add(stream)

    def pin(self, streams: Iterable[Asset]) -> None:
        """Move these no more."""
        for asset in streams:
            self._index.remove(self._layout.streams[asset])

    def move_for_counts(self, sources: Collection[str], destinations: Collection[str]) -> bool:
        """Move one stream from a server with many to one with few. False if none can be moved."""
        sources_by_gap = defaultdict(list)
        for source, destination in product(sources, destinations):
            if (gap := self.hosts[source].streams - self.hosts[destination].streams) >= 2:
                sources_by_gap[-gap, self.hosts[destination].fill("file"), destination].append(
                    self.hosts[source]
                )
        return any(self._move_one(sources_by_gap[key], self.hosts[key[-1]]) for key in sorted(sources_by_gap))

    def chain_for_counts(self) -> bool:
        """Pass one stream on through other servers, where none may go straight to one with few."""
        fewest = min(host.streams for host in self.hosts.values())
        reach: dict[str, set[str]] = {}
        for start in sorted(self.hosts.values(), key=lambda host: -host.streams):
            if start.streams - fewest >= 2:
                for path in self._paths(start, reach):
                    made = len(self.moves)
                    # From the far end, so that no server needs room for one more meanwhile.
                    if all(self._move_one([source], to) for source, to in reversed(list(pairwise(path)))):
                        return True
                    self._undo(made)
        return False

    def mean_used(self, storage: Storage) -> float:
        used = [host.used[storage] for host in self.hosts.values() if host.limit[storage]]
        return sum(used) / max(1, len(used))

    def step_for_storage(self, storage: Storage, least_gap: float, source: Host | None = None) -> bool:
        """Shift bytes between two servers over `least_gap` bytes apart, from `source` if given."""
        hosts = [host for host in self.hosts.values() if host.limit[storage]]
        levels = {
            (full, empty): full.bytes_to_level_with(empty, storage)
            for full, empty in product([source] if source else hosts, hosts)
            if full.limit[storage]
        }
        pairs = [pair for pair, level in levels.items() if 2 * level > least_gap]
        pairs.sort(key=lambda pair: -levels[pair])
        return any(self._shift(full, empty, storage) for full, empty in pairs)

    def _paths(self, start: Host, reach: dict[str, set[str]]) -> Iterator[list[Host]]:
        paths, seen = deque([[start]]), {start.name}
        while paths:
            path = paths.popleft()
            last = path[-1].name
            if last not in reach:
                moves = (
                    move
                    for row in self._index.of(last)
                    for move in self._safe_moves.moves(row[0], last, self.hosts)
                )
                reach[last] = {move.destination for move in moves if not move.crowds_a_zone}
            for name in sorted(reach[last] - seen):
                seen.add(name)
                paths.append([*path, self.hosts[name]])
                if self.hosts[name].streams <= start.streams - 2:
                    yield paths[-1]

    def _move_one(self, sources: list[Host], destination: Host) -> bool:
        """Move the stream whose size does most to even the storage too."""
        options = [option for source in sources for option in self._sized_for(source, destination)]
        options.sort(key=lambda option: (option[0], option[1].group.asset))
        return any(self._try(stream, source, destination) for _, stream, source in options)

    def _sized_for(self, source: Host, destination: Host) -> Iterator[tuple[float, Stream, Host]]:
        """Yield the source's streams that are nearest to the ideal size, each with how badly it fits."""
        mean = sum(host.streams for host in self.hosts.values()) / len(self.hosts)
        ideal: dict[Storage, float] = {}
        for storage in STORAGES:
            surplus, deficit = self._surplus(source, storage), -self._surplus(destination, storage)
            each = min(surplus / max(1, source.streams - mean), deficit / max(1, mean - destination.streams))
            ideal[storage] = each if surplus > 0 and deficit > _SMALLEST_GAP / 2 else 0
        for row in self._index.of(source.name):
            if destination.name not in row[0].members:
                size = ideal[row[0].config.storage]
                yield from (
                    (abs(stream.bytes - size) - size, stream, source) for stream in _nearest(row, size)
                )

    def _shift(self, full: Host, empty: Host, storage: Storage) -> bool:
        """Make one move where that keeps the counts as even, and otherwise one each way."""
        level = full.bytes_to_level_with(empty, storage)
        wanted = min(self._surplus(full, storage), -self._surplus(empty, storage))
        wanted = wanted if wanted > level / 2 else level
        rows = [
            row
            for row in self._index.of(full.name)
            if row[0].config.storage == storage
            and empty.name not in row[0].members
            # Where the smallest of a row cannot go, none of it can.
            and self._safe_move(row[0], full, empty)
        ]
        if not rows:
            return False
        returns: list[Stream | None] = [None] if full.streams > empty.streams else []
        returns += [row[0] for row in self._index.of(empty.name) if full.name not in row[0].members]
        steps = []
        for back in returns:
            offset = back.bytes if back and back.config.storage == storage else 0
            for stream in (stream for row in rows for stream in _nearest(row, wanted + offset)):
                gain = level - abs(level - (stream.bytes - offset))
                copied = stream.bytes + (back.bytes if back else 0)
                if gain >= max(_LEAST_GAIN * copied, level / 1000):
                    steps.append((abs(stream.bytes - offset - wanted) + copied - stream.bytes, stream, back))
        made, before = len(self.moves), self._unevenness()
        cannot_return: set[Stream] = set()
        for _, stream, back in sorted(steps, key=lambda step: (step[0], step[2] is not None)):
            if back in cannot_return or not self._try(stream, full, empty):
                continue
            if back and not self._try(back, empty, full):
                cannot_return.add(back)
            elif self._unevenness() < before:
                return True
            self._undo(made)
        return False

    def _surplus(self, host: Host, storage: Storage) -> float:
        """Return its bytes beyond those that would make every server as full."""
        limits = sum(other.limit[storage] for other in self.hosts.values())
        used = sum(other.used[storage] for other in self.hosts.values())
        return host.used[storage] - used * host.limit[storage] / limits if limits else 0

    def _unevenness(self) -> float:
        """Measure it over both kinds of storage, so that balancing one cannot undo the other."""
        total = 0.0
        for storage in STORAGES:
            hosts = [host for host in self.hosts.values() if host.limit[storage]]
            used = max(
                sum(host.used[storage] for host in hosts), len(self.hosts) * _SMALLEST_GAP / _START_GAP
            )
            limits = sum(host.limit[storage] for host in hosts)
            total += sum(host.used[storage] ** 2 / host.limit[storage] for host in hosts) * limits / used**2
        return total

    def _safe_move(self, stream: Stream, source: Host, destination: Host) -> StreamMove | None:
        move = self._safe_moves.move_to(stream, source.name, destination)
        return move if move and not move.crowds_a_zone else None

    def _try(self, stream: Stream, source: Host, destination: Host) -> bool:
        if move := self._safe_move(stream, source, destination):
            self._relocate(stream, move.source, move.destination)
            self.moves.append(move)
        return move is not None

    def _undo(self, keep: int) -> None:
        while len(self.moves) > keep:
            move = self.moves.pop()
            self._relocate(self._layout.streams[move.group.asset], move.destination, move.source)

    def _relocate(self, stream: Stream, source: str, destination: str) -> None:
        self._index.remove(stream)
        self._layout.move(stream, source, destination)
        self._index.add(stream)

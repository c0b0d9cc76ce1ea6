"""Puts groups with unequal rates on servers, so that the busiest server is as light as it can be found to be.

That is a packing problem, which no quick method solves exactly. Moves and swaps between two servers come
close, and a bounded search tries to do better where there are few groups.
"""

import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from nats_balance.model.snapshot import Asset, Kind

_CLOSE_ENOUGH = 0.01
"""Between two servers, as a part of the mean."""
_SWAPS_TRIED = 40
_MOST_SEARCHED, _SEARCH_STEPS = 60, 5000


@dataclass(eq=False, slots=True)
class Item:
    asset: Asset
    kind: Kind
    rate: float
    possible: tuple[str, ...]
    server: str
    origin: str
    """Where it needs no step-down."""


def _by_rate(item: Item) -> float:
    return item.rate


class Spreader:
    def __init__(self, items: list[Item], fixed: Mapping[str, float], allows: Callable[[Item], bool]) -> None:
        """`fixed` is each server's other load. `allows` judges an item where it has just been put."""
        self.items, self._fixed, self._allows = (
            sorted(items, key=lambda item: (item.rate, item.asset)),
            fixed,
            allows,
        )
        self.loads = dict(fixed)
        self._rows: dict[str, dict[tuple[Kind, tuple[str, ...]], list[Item]]] = {name: {} for name in fixed}
        for item in self.items:
            self.loads[item.server] += item.rate
            self._rows[item.server].setdefault((item.kind, item.possible), []).append(item)
        self._least_gap = _CLOSE_ENOUGH * sum(self.loads.values()) / max(1, len(fixed))
        self._counts: Counter[tuple[str, Kind]] | None = None

    def spread(self) -> None:
        self._level()
        if len(self.items) <= _MOST_SEARCHED and self._search():
            self._level()
        self._take_back_needless_moves()

    def spread_keeping(self, counts: Counter[tuple[str, Kind]]) -> None:
        """Only by steps that leave the numbers of leaders as even."""
        self._counts = counts
        self._level()

    def _level(self) -> None:
        while self._step(self._moves) or self._step(self._swaps):
            pass

    def _step(self, steps: Callable[[str, str, float], Iterable[tuple[Item, ...]]]) -> bool:
        ranked = sorted(self.loads, key=lambda name: (-self.loads[name], name))
        for source in ranked:
            reach = {name for (_, possible), row in self._rows[source].items() if row for name in possible}
            for destination in filter(reach.__contains__, reversed(ranked)):
                gap = self.loads[source] - self.loads[destination]
                if gap <= self._least_gap:
                    break
                if any(
                    self._try(step, source, destination)
                    for step in self._best_first(steps(source, destination, gap), gap)
                ):
                    return True
        return False

    def _best_first(self, steps: Iterable[tuple[Item, ...]], gap: float) -> list[tuple[Item, ...]]:
        """Those that narrow the gap. One that merely turns it round does not."""
        left = [(abs(gap - 2 * (step[0].rate - sum(item.rate for item in step[1:]))), step) for step in steps]
        return [step for rest, step in sorted(left, key=lambda pair: pair[0]) if rest < gap * 0.999]

    def _rows_towards(self, source: str, destination: str) -> list[list[Item]]:
        return [row for (_, possible), row in self._rows[source].items() if row and destination in possible]

    def _moves(self, source: str, destination: str, gap: float) -> Iterator[tuple[Item, ...]]:
        counts = self._counts
        for row in self._rows_towards(source, destination):
            if counts is None or counts[source, row[0].kind] > counts[destination, row[0].kind]:
                yield from ((item,) for item in _nearest(row, gap / 2))

    def _swaps(self, source: str, destination: str, gap: float) -> Iterator[tuple[Item, ...]]:
        returning = self._rows_towards(destination, source)
        for row in self._rows_towards(source, destination):
            for other in returning:
                if self._counts is None or other[0].kind == row[0].kind:
                    for item in row[-_SWAPS_TRIED:]:
                        yield from ((item, back) for back in _nearest(other, item.rate - gap / 2))

    def _try(self, step: tuple[Item, ...], source: str, destination: str) -> bool:
        return self._try_placing(dict(zip(step, (destination, source), strict=False)))

    def _try_placing(self, places: Mapping[Item, str]) -> bool:
        before = {item: item.server for item in places}
        for item, server in places.items():
            item.server = server
        is_allowed = all(map(self._allows, places))
        for item, server in places.items():
            item.server = before[item]
            if is_allowed:
                self._put(item, server)
        return is_allowed

    def _put(self, item: Item, server: str) -> None:
        key = item.kind, item.possible
        row = self._rows[item.server][key]
        del row[row.index(item, bisect.bisect_left(row, item.rate, key=_by_rate))]
        bisect.insort(self._rows[server].setdefault(key, []), item, key=_by_rate)
        self.loads[item.server] -= item.rate
        self.loads[server] += item.rate
        if self._counts is not None:
            self._counts.update({(item.server, item.kind): -1})
            self._counts.update({(server, item.kind): 1})
        item.server = server

    def _search(self) -> bool:
        """Depth first, the hottest first, for any arrangement whose busiest server is lighter."""
        loads, order = dict(self._fixed), self.items[::-1]
        chosen: list[str] = []
        limit, steps, has_found = max(self.loads.values(), default=0) - self._least_gap, 0, False

        def place() -> None:
            nonlocal limit, steps, has_found
            if len(chosen) == len(order):
                if self._try_placing(dict(zip(order, chosen, strict=True))):
                    limit, has_found = max(loads.values()) - self._least_gap, True
                return
            item = order[len(chosen)]
            for server in sorted(item.possible, key=lambda name: (loads[name], name != item.origin)):
                steps += 1
                if steps > _SEARCH_STEPS or max(loads[server] + item.rate, *loads.values()) > limit:
                    return
                loads[server] += item.rate
                chosen.append(server)
                place()
                chosen.pop()
                loads[server] -= item.rate

        if order:
            place()
        return has_found

    def _take_back_needless_moves(self) -> None:
        mean = sum(self.loads.values()) / max(1, len(self.loads))
        ceilings = {name: max(load, mean) + self._least_gap for name, load in self.loads.items()}
        for item in self.items:
            is_moved = item.server != item.origin and item.origin in item.possible
            if is_moved and self.loads[item.origin] + item.rate <= ceilings[item.origin]:
                self._try_placing({item: item.origin})


def _nearest(row: list[Item], rate: float) -> list[Item]:
    above = bisect.bisect(row, rate, key=_by_rate)
    return row[max(0, above - 2) : above + 1]

"""A set of sequences, in bounded memory."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from nats_balance.model.verification import Range


class Ranges:
    """They are added in rising order. Beyond `most` ranges it only counts."""

    def __init__(self, most: int) -> None:
        self._firsts, self._lasts, self._most = array("Q"), array("Q"), most
        self.count = 0
        self.is_complete = True

    def add(self, first: int, last: int, count: int | None = None) -> None:
        """`count` is for a range in which not every sequence is meant."""
        self.count += last + 1 - first if count is None else count
        if self._lasts and self._lasts[-1] + 1 == first:
            self._lasts[-1] = last
        elif len(self._firsts) < self._most:
            self._firsts.append(first)
            self._lasts.append(last)
        else:
            self.is_complete = False

    def __iter__(self) -> Iterator[Range]:
        return zip(self._firsts, self._lasts, strict=True)


def without(ranges: Iterable[Range], sequences: list[int]) -> Iterator[Range]:
    """`sequences` must be sorted."""
    for first, last in ranges:
        start = first
        for index in range(bisect_left(sequences, first), bisect_left(sequences, last + 1)):
            if start < sequences[index]:
                yield start, sequences[index] - 1
            start = sequences[index] + 1
        if start <= last:
            yield start, last


def among(ranges: Iterable[Range], sequences: list[int]) -> Iterator[int]:
    """`sequences` must be sorted."""
    for first, last in ranges:
        yield from sequences[bisect_left(sequences, first) : bisect_left(sequences, last + 1)]


def joined(ranges: Iterable[Range]) -> list[Range]:
    """Sort them, and join those that touch."""
    result: list[Range] = []
    for first, last in sorted(ranges):
        if result and first <= result[-1][1] + 1:
            result[-1] = result[-1][0], max(last, result[-1][1])
        else:
            result.append((first, last))
    return result

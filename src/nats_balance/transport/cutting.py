"""Takes the first entries out of an unfinished reply, as a reply of their own.

Where to cut is only a guess. The text before it is closed after a marked entry, and the cut stands only if
that decodes with the mark in its place. So an unexpected layout costs memory, and nothing else.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError

T = TypeVar("T")
_PART_BYTES = 2**17
_LONGEST_MATCH = 2000
_MARK = "."
"""No stream and no Raft group has this name."""


@dataclass(frozen=True)
class SplitPoint(Generic[T]):
    """Where one kind of reply can be cut."""

    likely_entry: re.Pattern[bytes]
    mark: bytes
    closers: bytes
    """The brackets that are open between two entries."""
    take_mark: Callable[[T], T | None]
    """Removes it from a part, and gives what the next part must repeat. None if it is not in its place."""


def _take_stream(part: wire.Jsz) -> wire.Jsz | None:
    # A stream cannot be named without the domain, which is in the config.
    if not part.account_details or part.config == wire.JetStreamConfig():
        return None
    account = part.account_details[-1]
    if not account.stream_detail or account.stream_detail.pop().name != _MARK:
        return None
    return replace(part, account_details=[replace(account, stream_detail=[])])


def _take_node(part: wire.Raftz) -> wire.Raftz | None:
    for account, nodes in part.items():
        if nodes.pop(_MARK, None):
            return {account: {}}
    return None


BETWEEN_STREAMS = SplitPoint(
    re.compile(rb'\{\s{0,99}"name":\s?"[^"]{1,999}",\s{0,99}"created"'),
    f'{{"name":"{_MARK}"}}'.encode(),
    b"]}]}",
    _take_stream,
)
BETWEEN_NODES = SplitPoint(
    re.compile(rb'"[SC]-R\w{1,9}-\w{1,99}":\s?\{'),
    f'"{_MARK}":{{"state":"","term":0}}'.encode(),
    b"}}",
    _take_node,
)


class Cutter(Generic[T]):
    def __init__(
        self, split_point: SplitPoint[T], decode: Callable[[wire.Document], T], before: bytes, after: bytes
    ) -> None:
        """`before` and `after` are what a transport puts around the page's JSON."""
        self._split_point, self._decode, self._before, self._after = split_point, decode, before, after
        self._search_from = _PART_BYTES
        self._has_given_up = False

    def cut(self, held: bytearray) -> T | None:
        """The next part, if enough has arrived. What stays in `held` is again the start of a reply."""
        if self._has_given_up:
            return None
        split_point = self._split_point
        guess = split_point.likely_entry.search(held, self._search_from)
        if guess is None:
            self._search_from = max(self._search_from, len(held) - _LONGEST_MATCH)
            return None
        closed = b"".join(
            (memoryview(held)[: guess.start()], split_point.mark, split_point.closers, self._after)
        )
        try:
            part = self._decode(closed)
            repeated = split_point.take_mark(part)
        except ReadError:
            repeated = None
        if repeated is None:
            self._has_given_up = True
            return None
        opening = self._before + msgspec.json.encode(repeated).removesuffix(split_point.closers)
        held[: guess.start()] = opening
        self._search_from = len(opening) + _PART_BYTES
        return part

"""Reads parts of a stream from a fixed set of its copies."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from nats_balance.common.clock import Clock
from nats_balance.model.verification import Range
from nats_balance.transport.system.stream_api import StreamApi
from nats_balance.verify.compare import Comparison, Difference, IsExpiring, Pass
from nats_balance.verify.consumer_reader import ConsumerReader
from nats_balance.verify.consumers import Consumers
from nats_balance.verify.leader_reader import LeaderReader
from nats_balance.verify.pace import Pace
from nats_balance.verify.ranges import Ranges

_LOOK_AT_STREAM_SECONDS = 2
_MOST_SPANS = 8
_CHEAPER_TO_READ_THROUGH = 10_000
"""Sequences, against placing new consumers."""


class Reading:
    def __init__(
        self,
        servers: Sequence[str],
        api: StreamApi,
        consumers: Consumers | None,
        pace: Pace,
        clock: Clock,
        is_expiring: IsExpiring,
    ) -> None:
        """Without `consumers`, the one server must be the leader."""
        self.servers = servers
        self._api, self._consumers, self._pace, self._clock = api, consumers, pace, clock
        self._is_expiring = is_expiring

    async def read(
        self, first: int, last: int, gaps: Ranges, on_progress: Callable[[int], None] = lambda _: None
    ) -> Pass:
        """It may end before `last`. Raises UnverifiableError and ReadError."""
        api, consumers, clock = self._api, self._consumers, self._clock
        looked_at = clock.now()

        async def after_batch(sequence: int) -> None:
            nonlocal looked_at
            on_progress(sequence)
            # An application may have taken the slot that was left free.
            if consumers and clock.now() - looked_at > _LOOK_AT_STREAM_SECONDS:
                await consumers.require_room(0)
                looked_at = clock.now()

        if consumers is None:
            leader = LeaderReader(self.servers[0], first, last, api, self._pace)
            return await Comparison([leader], gaps, self._is_expiring).run(after_batch)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(consumers)
            await self._pace.before_batch()
            placed = await consumers.place(self.servers, first)
            readers = [
                ConsumerReader(server, first, last, api, consumers, self._pace, clock)
                for server in self.servers
            ]
            for reader in readers:
                await stack.enter_async_context(reader.listening(placed[reader.server]))
            return await Comparison(readers, gaps, self._is_expiring).run(after_batch)

    async def still_differing(self, earlier: Sequence[Difference]) -> list[Difference]:
        """Read them again, and return what is left of them."""
        left: list[Difference] = []
        for first, last in spans([(own.first, own.last) for own in earlier]):
            while first <= last:
                again = await self.read(first, last, Ranges(0))
                left += _overlaps(earlier, again.differences)
                first = again.next
        return left


def spans(ranges: Sequence[Range]) -> list[Range]:
    """Join sorted ranges into a few, which leave out only the widest stretches between them."""
    if not ranges:
        return []
    between = [(before[1], after[0]) for before, after in pairwise(ranges)]
    widest = sorted(between, key=lambda ends: ends[0] - ends[1])[: _MOST_SPANS - 1]
    cuts = sorted(ends for ends in widest if ends[1] - ends[0] > _CHEAPER_TO_READ_THROUGH)
    firsts, lasts = [ranges[0][0], *(cut[1] for cut in cuts)], [*(cut[0] for cut in cuts), ranges[-1][1]]
    return list(zip(firsts, lasts, strict=True))


def _overlaps(earlier: Sequence[Difference], later: Sequence[Difference]) -> Iterator[Difference]:
    """Yield the later ones, as far as the earlier ones had them too. Both are sorted."""
    start = 0
    for new in later:
        while start < len(earlier) and earlier[start].last < new.first:
            start += 1
        end = start
        while end < len(earlier) and earlier[end].first <= new.last:
            end += 1
        if old := earlier[start:end]:
            first, last = max(new.first, old[0].first), min(new.last, old[-1].last)
            count = min(new.count, sum(own.count for own in old))
            # A reading of this part alone has not seen the messages around it.
            yield replace(new, first=first, last=last, count=count, before=old[0].before, after=old[-1].after)

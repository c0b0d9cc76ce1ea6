"""Reads parts of a stream from a fixed set of its copies."""

import contextlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from nats_balance.common.clock import Clock
from nats_balance.model.verification import Range
from nats_balance.transport.system.stream_api import StreamApi
from nats_balance.verify.compare import Comparison, Difference, Pass
from nats_balance.verify.consumer_reader import ConsumerReader
from nats_balance.verify.consumers import Consumers
from nats_balance.verify.copy import Message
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
        is_expiring: Callable[[Message], bool],
    ) -> None:
        """Without `consumers`, the one server must be the leader."""
        self.servers = servers
        self._api, self._consumers, self._pace, self._clock = api, consumers, pace, clock
        self._is_expiring = is_expiring

    async def read(
        self,
        first: int,
        last: int,
        gaps: Ranges,
        on_progress: Callable[[int], None] = lambda _: None,
        only: Sequence[Difference] = (),
    ) -> Pass:
        """It may end before `last`. With `only`, no other message counts as missing.

        Raises UnverifiableError and ReadError.
        """
        api, consumers, clock = self._api, self._consumers, self._clock
        looked_at = clock.now()

        def may_be_absent(message: Message) -> bool:
            return self._is_expiring(message) or bool(only and not _containing(only, message.sequence))

        async def after_batch(sequence: int) -> None:
            nonlocal looked_at
            on_progress(sequence)
            # An application may have taken the slot that was left free.
            if consumers and clock.now() - looked_at > _LOOK_AT_STREAM_SECONDS:
                await consumers.require_room(0)
                looked_at = clock.now()

        if consumers is None:
            leader = LeaderReader(self.servers[0], first, last, api, self._pace)
            return await Comparison([leader], gaps, may_be_absent).run(after_batch)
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
            return await Comparison(readers, gaps, may_be_absent).run(after_batch)

    async def still_differing(self, earlier: Sequence[Difference]) -> list[Difference]:
        """Read them again, and return what is left of them."""
        left: list[Difference] = []
        for first, last in spans([(own.first, own.last) for own in earlier]):
            while first <= last:
                again = await self.read(first, last, Ranges(0), only=earlier)
                left += (_between_the_same_messages(own, earlier) for own in again.differences)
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


def _containing(differences: Sequence[Difference], sequence: int) -> Difference | None:
    index = bisect_right(differences, sequence, key=lambda own: own.first) - 1
    return differences[index] if index >= 0 and sequence <= differences[index].last else None


def _between_the_same_messages(new: Difference, earlier: Sequence[Difference]) -> Difference:
    """A reading of one part has not seen the messages around it."""
    start, end = _containing(earlier, new.first) or new, _containing(earlier, new.last) or new
    return replace(new, before=start.before, after=end.after)

"""Goes through several copies in step, and notes where they differ. It holds one batch of each."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from nats_balance.verify.copy import CopyReader, Message
from nats_balance.verify.ranges import Ranges

MOST_GAPS = 250_000
_MOST_DIFFERENCES = 5000
"""With that many a pass ends early, so that they can be read again and summed up."""

Holders = tuple[str, ...]
MayBeAbsent = Callable[[Message], bool]
"""Whether it is no difference that some copies lack the message."""


@dataclass(slots=True)
class Difference:
    """Messages in a row, about which the copies disagree in the same way."""

    first: int
    last: int
    count: int
    versions: tuple[Holders, ...]
    """Who has each version of the message. A server that is in none has no message."""
    times: list[tuple[int, int]]
    """For each version, the times of its first and its last message."""
    before: int | None
    after: int | None = None
    """The times of the nearest messages that all copies agree on."""

    def is_out_of_place(self, holders: Holders) -> bool:
        """Whether their messages were published at another time than this part of the stream."""
        first, last = self.times[self.versions.index(holders)]
        is_too_old = self.before is not None and last < self.before
        return is_too_old or (self.after is not None and first > self.after)


@dataclass
class Pass:
    next: int
    """The first sequence that it has not compared."""
    read: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    differences: list[Difference] = field(default_factory=list)


class Comparison:
    def __init__(self, readers: Sequence[CopyReader], gaps: Ranges, may_be_absent: MayBeAbsent) -> None:
        """It adds the sequences that no copy gives to `gaps`."""
        self._readers, self._gaps, self._may_be_absent = readers, gaps, may_be_absent
        self._pass = Pass(readers[0].next)
        self._agreed = 0
        self._agreed_time: int | None = None
        self._open: list[Difference] = []
        """Those since the last message that all copies agree on."""

    async def run(self, after_batch: Callable[[int], Awaitable[None]]) -> Pass:
        """`after_batch` gets the sequence that has been reached."""
        last = self._readers[0].last
        while len(self._pass.differences) < _MOST_DIFFERENCES:
            await _fill([reader for reader in self._readers if not (reader.messages or reader.is_done)])
            if not any(reader.messages for reader in self._readers):
                self._reach(last + 1)
                self._pass.next = last + 1
                break
            self._compare_batch()
            await after_batch(self._pass.next)
        for reader in self._readers:
            self._pass.read[reader.server] += self._agreed
        return self._pass

    def _compare_batch(self) -> None:
        """Go on until a copy that has more to give runs out."""
        readers = [reader for reader in self._readers if reader.messages]
        queues = [reader.messages for reader in readers]
        while all(queues):
            heads = [queue[0] for queue in queues]
            if heads.count(heads[0]) == len(self._readers):
                self._note_agreement(heads[0])
                for queue in queues:
                    queue.popleft()
                continue
            sequence = min(head.sequence for head in heads)
            versions: dict[Message, list[str]] = defaultdict(list)
            for reader in readers:
                if reader.messages[0].sequence == sequence:
                    versions[reader.messages.popleft()].append(reader.server)
                    self._pass.read[reader.server] += 1
            self._reach(sequence)
            if len(versions) > 1 or not self._may_be_absent(next(iter(versions))):
                self._note_difference(sequence, versions)

    def _reach(self, sequence: int) -> None:
        if sequence > self._pass.next:
            self._gaps.add(self._pass.next, sequence - 1)
        self._pass.next = sequence + 1

    def _note_agreement(self, message: Message) -> None:
        self._reach(message.sequence)
        self._agreed, self._agreed_time = self._agreed + 1, message.time
        while self._open:
            self._open.pop().after = message.time

    def _note_difference(self, sequence: int, versions: dict[Message, list[str]]) -> None:
        holders, times = tuple(map(tuple, versions.values())), [message.time for message in versions]
        if self._open and (latest := self._open[-1]).versions == holders:
            latest.last, latest.count = sequence, latest.count + 1
            latest.times = [(first, time) for (first, _), time in zip(latest.times, times, strict=True)]
        else:
            spans = [(time, time) for time in times]
            self._open.append(Difference(sequence, sequence, 1, holders, spans, self._agreed_time))
            self._pass.differences.append(self._open[-1])


async def _fill(readers: Sequence[CopyReader]) -> None:
    """Together, so that little is deleted between the reading of one copy and of the next."""
    tasks = [asyncio.create_task(reader.fill()) for reader in readers]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

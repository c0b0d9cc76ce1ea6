"""How far a stream's move has come."""

import math
from dataclasses import dataclass

from nats_balance.analysis.facts import DomainFacts
from nats_balance.model.snapshot import Copy, Group


def moving_streams(domain: DomainFacts) -> list[Group]:
    cohorts = [cohort for cohort in domain.cohorts if cohort.kind == "stream" and cohort.sample.move]
    return sorted((group for cohort in cohorts for group in cohort.groups), key=lambda group: group.asset)


def emptiest_copy(stream: Group) -> Copy:
    """A member that lists no copy yet counts as an empty one."""
    own = {copy.server: copy for copy in stream.copies}
    members = {*stream.members, *(stream.move.arriving if stream.move else ())}
    copies = [own.get(name) or Copy(name, 0, 0, 0, 0) for name in sorted(members)]
    return min(copies, key=lambda copy: copy.last_seq)


def bytes_left(stream: Group) -> int:
    return max(0, stream.bytes - emptiest_copy(stream).bytes)


@dataclass
class Progress:
    """Of one move, over several polls. Keeping pace with new messages is no progress."""

    began: float
    advanced_at: float
    seconds_left: float | None = None
    _members: tuple[str, ...] = ()
    _smallest_gap: float = math.inf
    _first_left: int | None = None

    def update(self, stream: Group, now: float) -> None:
        if not stream.reported_by_leader:
            self.seconds_left = None
            return
        gap, left = max(0, stream.last_seq - emptiest_copy(stream).last_seq), bytes_left(stream)
        if stream.members != self._members or gap < self._smallest_gap:
            self._members, self._smallest_gap, self.advanced_at = stream.members, gap, now
        if self._first_left is None or left > self._first_left:
            self._first_left, self.began = left, now
        copied = self._first_left - left
        self.seconds_left = left * (now - self.began) / copied if copied and left else None

"""Follows the streams that move between servers: when each began and ended, and how far it has come."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nats_balance.analysis.facts import DomainFacts, absent_members
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.model.snapshot import Asset, Copy, Group, OngoingMove
from nats_balance.reconcile.moves import change_of_members

_LINGER_SECONDS = 60
"""How long a moving stream may go unlisted, by servers that answer, before its move is forgotten."""


def emptiest_copy(stream: Group) -> Copy:
    """Return the copy that is furthest behind. A member that lists none yet has an empty one."""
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
    members: tuple[str, ...] = ()
    smallest_gap: float = math.inf
    first_left: int | None = None

    def update(self, stream: Group, now: float) -> None:
        if not stream.reported_by_leader:
            self.seconds_left = None
            return
        gap, left = max(0, stream.last_seq - emptiest_copy(stream).last_seq), bytes_left(stream)
        if stream.members != self.members or gap < self.smallest_gap:
            self.members, self.smallest_gap, self.advanced_at = stream.members, gap, now
        if self.first_left is None or left > self.first_left:
            self.first_left, self.began = left, now
        copied = self.first_left - left
        self.seconds_left = left * (now - self.began) / copied if copied and left else None


class MovingStreamUnlisted(Condition, frozen=True):
    stream: Asset


class MoveChange(NamedTuple):
    stream: Group
    change: Literal["started", "finished", "cancelled"]
    move: OngoingMove


class MoveStatus(NamedTuple):
    idle_seconds: float
    seconds_left: float | None


@dataclass
class MoveSummary:
    under_way: dict[Asset, MoveStatus] = field(default_factory=dict)
    changes: list[MoveChange] = field(default_factory=list)

    @property
    def streams(self) -> set[Asset]:
        """Those that have been moving at some time since the poll before."""
        return {*self.under_way, *(change.stream.asset for change in self.changes)}


@dataclass
class FollowedMove:
    move: OngoingMove
    members: set[str]
    """Every member since just before the move."""
    progress: Progress


class MoveTracker:
    def __init__(self) -> None:
        self._streams: dict[Asset, Group] = {}
        self._followed: dict[Asset, FollowedMove] = {}
        self._unlisted = Debouncer(seconds=_LINGER_SECONDS)

    def remember(self) -> list[tuple[Asset, FollowedMove]]:
        return list(self._followed.items())

    def resume(self, followed: list[tuple[Asset, FollowedMove]], streams: Iterable[Group]) -> None:
        self._followed, self._streams = dict(followed), {stream.asset: stream for stream in streams}

    def update(self, domains: list[DomainFacts], now: float) -> MoveSummary:
        """Return the moves that are under way, and those that began or ended since the previous poll."""
        summary, earlier = MoveSummary(), self._streams
        cohorts = [cohort for domain in domains for cohort in domain.cohorts if cohort.kind == "stream"]
        self._streams = {group.asset: group for cohort in cohorts for group in cohort.groups}
        for asset, stream in self._streams.items():
            before = earlier.get(asset)
            if stream.move:
                self._follow(stream, stream.move, before, now, summary)
            elif followed := self._followed.pop(asset, None):
                if (ending := _ending(stream, followed)).move != OngoingMove():
                    summary.changes.append(ending)
            elif before and (quick := _between_polls(before, stream)):
                summary.changes.append(MoveChange(stream, "finished", quick))
        absent = absent_members(domains)
        self._unlisted.next_poll(now)
        for asset in self._followed.keys() - self._streams.keys():
            is_out_of_sight = all((asset.domain, name) in absent for name in self._followed[asset].members)
            if not is_out_of_sight and self._unlisted.observe(MovingStreamUnlisted(asset)).confirmed:
                del self._followed[asset]
        return summary

    def _follow(
        self, stream: Group, move: OngoingMove, before: Group | None, now: float, summary: MoveSummary
    ) -> None:
        if stream.asset not in self._followed:
            members = set(before.members if before else ())
            self._followed[stream.asset] = FollowedMove(move, members, Progress(now, now))
            # When its only server is removed, 2.15 makes a stream again by a move from nowhere to nowhere.
            if before or move != OngoingMove():
                summary.changes.append(MoveChange(stream, "started", move))
        followed = self._followed[stream.asset]
        followed.move = move
        followed.members.update(stream.members)
        followed.progress.update(stream, now)
        idle = now - followed.progress.advanced_at
        summary.under_way[stream.asset] = MoveStatus(idle, followed.progress.seconds_left)


def _between_polls(before: Group, stream: Group) -> OngoingMove | None:
    if before.replicas == stream.replicas or before.size != stream.size or not before.is_same_stream(stream):
        return None
    return change_of_members(before, stream)


def _ending(stream: Group, followed: FollowedMove) -> MoveChange:
    move, members = followed.move, set(stream.members)
    if move.arriving and members.isdisjoint(move.arriving):
        return MoveChange(stream, "cancelled", move)
    return MoveChange(
        stream,
        "finished",
        OngoingMove(tuple(sorted(followed.members - members)) or move.leaving, move.arriving),
    )

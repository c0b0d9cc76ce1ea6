"""Follows the streams that move between servers."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nats_balance.analysis.facts import DomainFacts, absent_members
from nats_balance.analysis.progress import Progress
from nats_balance.model.snapshot import Asset, Group, OngoingMove
from nats_balance.reconcile.moves import change_of_members

_LINGER_SECONDS = 60
"""How long a moving stream may go unlisted, by servers that answer, before its move is forgotten."""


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
class _Followed:
    move: OngoingMove
    members: set[str]
    """Every member since just before the move."""
    progress: Progress
    seen_at: float


class MoveTracker:
    def __init__(self) -> None:
        self._streams: dict[Asset, Group] = {}
        self._followed: dict[Asset, _Followed] = {}

    def update(self, domains: list[DomainFacts], now: float) -> MoveSummary:
        summary, earlier = MoveSummary(), self._streams
        cohorts = [cohort for domain in domains for cohort in domain.cohorts if cohort.kind == "stream"]
        self._streams = {group.asset: group for cohort in cohorts for group in cohort.groups}
        for asset, stream in self._streams.items():
            before = earlier.get(asset)
            if stream.move:
                self._follow(stream, stream.move, before, now, summary)
            elif followed := self._followed.pop(asset, None):
                summary.changes.append(_ending(stream, followed))
            elif before and (quick := _between_polls(before, stream)):
                summary.changes.append(MoveChange(stream, "finished", quick))
        absent = absent_members(domains)
        self._followed = {
            asset: followed
            for asset, followed in self._followed.items()
            if now - followed.seen_at <= _LINGER_SECONDS
            or all((asset.domain, name) in absent for name in followed.members)
        }
        return summary

    def _follow(
        self, stream: Group, move: OngoingMove, before: Group | None, now: float, summary: MoveSummary
    ) -> None:
        if stream.asset not in self._followed:
            members = set(before.members if before else ())
            self._followed[stream.asset] = _Followed(move, members, Progress(now, now), now)
            summary.changes.append(MoveChange(stream, "started", move))
        followed = self._followed[stream.asset]
        followed.move, followed.seen_at = move, now
        followed.members.update(stream.members)
        followed.progress.update(stream, now)
        idle = now - followed.progress.advanced_at
        summary.under_way[stream.asset] = MoveStatus(idle, followed.progress.seconds_left)


def _between_polls(before: Group, stream: Group) -> OngoingMove | None:
    if before.replicas == stream.replicas or before.size != stream.size or not before.is_same_stream(stream):
        return None
    return change_of_members(before, stream)


def _ending(stream: Group, followed: _Followed) -> MoveChange:
    move, members = followed.move, set(stream.members)
    if move.arriving and members.isdisjoint(move.arriving):
        return MoveChange(stream, "cancelled", move)
    return MoveChange(
        stream,
        "finished",
        OngoingMove(tuple(sorted(followed.members - members)) or move.leaving, move.arriving),
    )

"""Compares what a copy holds with what its leader holds, without comparing two servers' clocks.

A stream's end, its start and the number of messages that it has removed only ever grow. So a copy that
keeps up reaches the figures that its leader had at an earlier poll, and the leader reaches the copy's.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from nats_balance.model.snapshot import Copy, Group, StreamConfig
from nats_balance.reconcile.server_view import ServerView, Times

Difference = Literal["behind", "ahead", "lacks", "surplus"]
"""The first two are about the newest entries, and the last two about older messages."""

_EXPIRY_SECONDS = 2
"""How late a server may be in expiring a message."""


class Figures(Struct, frozen=True, gc=False):
    end: int
    start: int = 0
    messages: int = 0

    @property
    def removed(self) -> int:
        return self.end - self.messages

    @property
    def holes(self) -> int:
        return self.end + 1 - self.start - self.messages


class Pair(Struct, frozen=True, gc=False):
    """A leader and one copy, at one poll."""

    leader: Figures
    copy: Figures


class Comparison(Struct, gc=False):
    """A difference that is being followed from poll to poll."""

    then: Pair
    """The figures when it was first seen, which each side must reach."""
    difference: Difference
    seen_at: float
    advanced_at: float
    """When the copy's end last changed, or its server was last catching it up."""
    end: int
    later_polls: int = 0
    catching_up: bool = False


def figures_of(record: Group | Copy) -> Figures:
    if isinstance(record, Group) and record.asset.consumer:
        # Only its deliveries: on healthy servers, purges and restarts leave the other figures different.
        return Figures(record.messages)
    # Servers disagree on where an empty stream starts.
    return Figures(
        record.last_seq, record.first_seq if record.messages else record.last_seq + 1, record.messages
    )


def difference_in_end(then: Pair, now: Pair) -> Difference | None:
    if now.copy.end < min(then.leader.end, now.leader.end):
        return "behind"
    return "ahead" if now.leader.end < min(then.copy.end, now.copy.end) else None


def difference_in_numbering(now: Pair, leader: Times, copy: Times) -> Difference | None:
    """Find a copy that keeps up, but stores each message under too low a sequence since a failed write.

    Every copy of a message has the time that its leader gave it, so equal times mean the same message.
    """
    if (
        not (now.leader.messages and now.copy.messages)
        or leader.last != copy.last
        or now.copy.end == now.leader.end
    ):
        return None
    return "lacks" if now.copy.end < now.leader.end else "surplus"


def difference_in_times(now: Pair, leader: Times, copy: Times) -> tuple[int, str, str] | None:
    """Find a sequence under which the two hold different messages. Returns it with both times."""
    if not (now.leader.messages and now.copy.messages):
        return None
    if now.leader.start == now.copy.start and _are_different(leader.first, copy.first):
        return now.copy.start, leader.first, copy.first
    # The last sequence may be a hole, to which each server gives a time of its own.
    holds_last = now.leader.end == now.copy.end and not (now.leader.holes or now.copy.holes)
    if holds_last and _are_different(leader.last, copy.last):
        return now.copy.end, leader.last, copy.last
    return None


def _are_different(one: str, other: str) -> bool:
    if one == other:
        return False
    try:
        first, second = datetime.fromisoformat(one), datetime.fromisoformat(other)
    except ValueError:
        return False
    # A server that has not looked a time up gives the year 1 or 1970.
    return min(first.year, second.year) > 1970 and first != second


def difference_in_messages(
    then: Pair, now: Pair, config: StreamConfig | None, expiring: bool, skewed: bool
) -> Difference | None:
    """Compare what the two hold.

    With `expiring`, their clocks explain a difference at the start, and with `skewed` one in the holes.
    """
    if not expiring:
        for figure in ("start", "removed"):
            leader_then, copy_then, leader, copy = (
                getattr(figures, figure) for figures in (then.leader, then.copy, now.leader, now.copy)
            )
            if leader < min(copy_then, copy):
                return "lacks"
            if copy < min(leader_then, leader):
                return "surplus"
    # Where messages are removed quickly, that hides a small loss. These signs do not depend on the pace.
    more_holes = now.copy.holes - now.leader.holes
    if (
        more_holes
        and not skewed
        and (now.leader.holes, now.copy.holes) == (then.leader.holes, then.copy.holes)
    ):
        expired_further = now.copy.start - now.leader.start
        if not expiring or more_holes * expired_further >= 0:
            return "lacks" if more_holes > 0 else "surplus"
    if config and not (config.acks_remove or config.max_age or config.message_ttl):
        fewer = now.leader.messages - now.copy.messages
        unchanged = (now.leader.messages, now.copy.messages) == (then.leader.messages, then.copy.messages)
        if fewer and (unchanged or _unexplained_by_writes(then) * _unexplained_by_writes(now) > 0):
            return "lacks" if fewer > 0 else "surplus"
    return None


def limits_can_explain(now: Pair, config: StreamConfig | None) -> bool:
    """Whether writes, or the stream's own removal of messages, can explain the two counts."""
    removes_in_bulk = config is None or any(
        (config.acks_remove, config.max_age, config.max_bytes, config.message_ttl)
    )
    return removes_in_bulk or not _unexplained_by_writes(now)


def _unexplained_by_writes(pair: Pair) -> int:
    fewer = pair.leader.messages - pair.copy.messages
    return fewer if abs(fewer) > abs(pair.leader.end - pair.copy.end) else 0


def is_expiring(config: StreamConfig, one: ServerView, other: ServerView) -> bool:
    """Whether expiry explains a difference. A server whose clock runs ahead rightly holds fewer messages."""
    asset = config.asset
    fuller, emptier = sorted((one, other), key=lambda view: figures_of(view.groups[asset]).start)
    left = emptier.groups[asset].messages
    age_of_lost = emptier.age_of(fuller.times[asset].first)
    if age_of_lost is None or age_of_lost < config.max_age - _EXPIRY_SECONDS:
        return False
    if not left:
        return (emptier.age_of(fuller.times[asset].last) or 0) >= config.max_age - _EXPIRY_SECONDS
    # After a real loss, the oldest message that is left is far from its expiry.
    usual_gap = config.max_age / left
    return (
        emptier.age_of(emptier.times[asset].first) or 0
    ) >= config.max_age - _EXPIRY_SECONDS - 10 * usual_gap


def expiry_lead(config: StreamConfig | None, one: ServerView, other: ServerView) -> float:
    """Return how many seconds earlier the emptier copy expires messages that have a TTL of their own.

    No page shows those TTLs, so the difference between the two clocks is all that there is to go by.
    """
    if not (config and config.message_ttl) or one.clock_ahead is None or other.clock_ahead is None:
        return 0
    more_removed = (
        figures_of(one.groups[config.asset]).removed - figures_of(other.groups[config.asset]).removed
    )
    lead = (one.clock_ahead - other.clock_ahead) * (1 if more_removed > 0 else -1)
    return lead + _EXPIRY_SECONDS if more_removed and lead >= _EXPIRY_SECONDS else 0

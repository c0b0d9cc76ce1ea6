"""Finds the R1 streams that were lost when their server was removed from the meta group while it was down.

NATS makes such a stream again on another server, empty and with its old creation time, or else nowhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts
from nats_balance.model.snapshot import Asset, Group, OngoingMove, Server

_REMAKE_SECONDS = 60
"""How long after a server's removal its streams may appear on others."""
_CREATION_SECONDS = 2
"""How long after its creation time a new stream may still be unlisted."""


@dataclass(frozen=True)
class LostStream:
    stream: Group
    servers: tuple[str, ...]
    """One of them held it."""
    was_made_again: bool
    at: float
    unwatched_since: float = 0
    """If it went while the exporter was away, and so may have been deleted: when it was last seen."""


class RemovalMemory(Struct):
    down: list[str]
    removed_at: dict[str, float]
    lost: list[LostStream]


class RemovalTracker:
    """For one domain."""

    def __init__(self) -> None:
        self._now = 0.0
        self._down: set[str] = set()
        self._unwatched: set[str] = set()
        """The members from before the exporter's start. Any of them may have gone down since."""
        self._removed_at: dict[str, float] = {}
        self._members: dict[str, Server] = {}
        self._members_before: dict[str, Server] = {}
        self._lost: dict[Asset, LostStream] = {}

    def next_poll(self, domain: DomainFacts, now: float) -> None:
        self._now, self._members_before, self._members = now, self._members, domain.members
        self._removed_at = {name: at for name, at in self._removed_at.items() if now - at < _REMAKE_SECONDS}
        if domain.meta and domain.meta.healthy is not None:
            self._removed_at |= dict.fromkeys((self._down | self._unwatched) - domain.members.keys(), now)
            self._unwatched = set()
            self._down = {name for name in domain.not_ready if not domain.members[name].still_heard}

    def remember(self) -> RemovalMemory:
        return RemovalMemory(sorted(self._down), self._removed_at, list(self._lost.values()))

    def resume(self, memory: RemovalMemory, members: Sequence[Server]) -> None:
        self._members, self._removed_at = {server.name: server for server in members}, memory.removed_at
        self._down, self._unwatched = set(memory.down), set(self._members)
        self._lost = {lost.stream.asset: lost for lost in memory.lost}

    def note_vanished(self, stream: Group, unwatched_since: float = 0) -> None:
        """For a stream that has not been listed since its servers went down, or the exporter did."""
        if self._removed_at.keys() >= set(stream.members) and stream.asset not in self._lost:
            self._lost[stream.asset] = LostStream(stream, stream.members, False, self._now, unwatched_since)

    def note_new(self, stream: Group) -> None:
        """For a stream that no earlier poll has listed."""
        # The meta leader may have been read just before the removal, and the new holder just after it.
        if (
            not (self._removed_at or self._down)
            or stream.size > 1
            or stream.move not in (None, OngoingMove())
        ):
            return
        holder, before = (members.get(stream.members[0]) for members in (self._members, self._members_before))
        if not (holder and before and before.id == holder.id and before.read_at):
            return
        if created_at(stream) < before.read_at - _CREATION_SECONDS:
            servers = tuple(sorted(self._removed_at or self._down))
            self._lost[stream.asset] = LostStream(stream, servers, was_made_again=True, at=self._now)

    def lost_since(self, since: float) -> list[LostStream]:
        self._lost = {asset: lost for asset, lost in self._lost.items() if lost.at > since}
        return [lost for lost in self._lost.values() if not self._members.keys() >= set(lost.servers)]


def created_at(stream: Group) -> float:
    try:
        return datetime.fromisoformat(stream.created).timestamp()
    except (ValueError, OverflowError):
        return float("inf")

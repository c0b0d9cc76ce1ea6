"""One server's silences: how long we have waited for it, and how long its peers have."""

import math
from dataclasses import dataclass, field

HEARTBEAT_SECONDS = 1
"""Members of the meta group hear from each other this often."""
_OVERDUE_SECONDS = HEARTBEAT_SECONDS / 2
MISSED_SECONDS = HEARTBEAT_SECONDS + _OVERDUE_SECONDS
TICK_SECONDS = 0.2
"""How often we read our own clock, and so how exact our times are."""


@dataclass(frozen=True)
class PathTraits:
    """What a poll knows of how we reach a server."""

    cluster: str = ""
    relayed: bool = False
    """Our requests pass through other servers."""
    usual_reading: float = 0
    """How long a poll takes to read it. A small request may queue behind that."""


@dataclass
class Wait:
    """From a request to the next answer, over any failed requests in between."""

    asked: float
    hung: float = 0
    """How long requests were pending while we were running."""
    missed: bool = False
    """By the meta group."""
    # The first time, meanwhile, that each of these happened.
    heard_by_peer: float = math.inf
    answered_by_detour: float = math.inf
    neighbour_answered_by_detour: float = math.inf


def before_the_end(moment: float, end: float) -> bool:
    """Whether the moment is clearly before a wait's end, near which the server may have woken up."""
    return moment < end - _OVERDUE_SECONDS


@dataclass
class Absence:
    """A time in which its peers did not hear it."""

    began: float
    longest: float = 0
    reports: int = 0
    ended: float | None = None


@dataclass
class ServerSilences:
    """What is known of one server process."""

    id: str
    answered_at: float
    path: PathTraits
    earlier_process: dict[str, float] = field(default_factory=dict)
    """Its id and its last answer."""
    slowest: float | None = None
    pending_since: float | None = None
    wait: Wait | None = None
    long_wait_at: float = -math.inf
    """When the last wait began that was overdue, and had no answer by a detour."""
    hung_until: float = -math.inf
    absence: Absence | None = None
    _in_touch: bool = False
    """Its peers have heard from this process."""
    _rejoining: bool = False
    """Its routes are back, and Raft can take another 10 s to hear it."""
    _disconnected_at: float | None = None
    """Since when it has had no route, or our requests have been refused."""
    _heard_by: tuple[str, float] = ("", 0)
    """The last witness, and when that one had heard it."""
    _returned_at: float = -math.inf
    """When its last absence ended. A witness whose route comes back later still reports that absence."""

    def overdue_for(self, now: float) -> float:
        return max(0, now - self.wait.asked - _OVERDUE_SECONDS) if self.wait else 0

    def fell_silent_at(self, now: float) -> float:
        """Return when it last fell silent, as far as we could tell by any path."""
        if self.wait and self.overdue_for(now) and not before_the_end(self.wait.answered_by_detour, now):
            return self.wait.asked
        return self.long_wait_at

    def end_request(self, now: float) -> None:
        if self.wait and self.pending_since is not None:
            self.wait.hung += now - self.pending_since
        self.pending_since = None

    def note_connection(self, connected: bool, now: float) -> None:
        if not connected:
            self._rejoining, self._disconnected_at = False, self._disconnected_at or now
        elif self._disconnected_at is not None:
            self._rejoining, self._disconnected_at = True, None
            self._end_absence(now)

    def note_heard(self, at: float) -> None:
        self._in_touch, self._rejoining = True, False
        if self.wait and at > self.wait.asked + TICK_SECONDS:
            self.wait.heard_by_peer = min(self.wait.heard_by_peer, at)
        self._end_absence(at)

    def note_report(self, witness: str, silence: float, asked: float) -> None:
        """Note that the witness had not heard from it for `silence` seconds."""
        heard_at = asked - silence
        (last_witness, last_heard_at), self._heard_by = self._heard_by, (witness, heard_at)
        if silence < MISSED_SECONDS:
            # A new leader starts its count again, so only a time that moves on proves anything.
            if witness == last_witness and heard_at > last_heard_at + TICK_SECONDS:
                self.note_heard(heard_at)
            return
        if self.wait:
            self.wait.missed = True
        if self._in_touch and not self._rejoining:
            began = max(heard_at, (self._disconnected_at or -math.inf) - MISSED_SECONDS, self._returned_at)
            self.absence = self.absence or Absence(began)
            self.absence.longest = asked - self.absence.began
            self.absence.reports += 1

    def _end_absence(self, at: float) -> None:
        if self.absence and self.absence.ended is None:
            self.absence.ended = self._returned_at = at

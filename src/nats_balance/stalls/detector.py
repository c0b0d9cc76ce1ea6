"""Tells a server's stall from its isolation, from a fault on our way to it, and from a pause of our own.

It gets each small request and each answer, and how long ago the servers heard from each other.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from nats_balance.model.snapshot import ServerName, quorum
from nats_balance.stalls.silences import (
    HEARTBEAT_SECONDS,
    MISSED_SECONDS,
    TICK_SECONDS,
    PathTraits,
    ServerSilences,
    Wait,
    before_the_end,
)
from nats_balance.stalls.timing import Interruption, Pause, Timing

_WITNESS_SECONDS = 15
"""After this long, a silent server is simply down, and its peers are asked about it no more."""


class WitnessRequest(NamedTuple):
    """A domain in which the usual requests do not show who is at fault."""

    domain: str
    leader: ServerName | None
    """Its meta leader, if the followers should be asked about it."""
    followers: list[ServerName]
    """The most responsive first."""
    by_detour: list[ServerName]
    """Those to ask by another way, because one that relays for them may be the fault."""


class StallDetector:
    def __init__(self, shortest: float, now: float) -> None:
        self.shortest = shortest
        """How long an interruption must be to count."""
        self._servers: dict[ServerName, ServerSilences] = {}
        self._meta_leaders: dict[str, str] = {}
        self._found: list[Interruption] = []
        self._pauses: list[Pause] = []
        self._ticked_at = now

    @property
    def period(self) -> float:
        """The time between two requests to a server, such that the shortest stall holds up at least two."""
        return self.shortest / 3

    @property
    def is_waiting(self) -> bool:
        return any(server.wait for server in self._servers.values())

    def follow(self, name: ServerName, server_id: str, path: PathTraits, now: float) -> None:
        self._servers.setdefault(name, ServerSilences(server_id, now, path)).path = path

    def keep_only(self, names: Collection[ServerName]) -> None:
        self._servers = {name: server for name, server in self._servers.items() if name in names}

    def note_meta_leader(self, leader: ServerName) -> None:
        """Take the meta leader from a poll, until a server says itself that it leads."""
        self._meta_leaders.setdefault(leader.domain, leader.name)

    def tick(self, now: float) -> None:
        """Detect a pause of our own. It is called first, so that a pause is known before what it held up."""
        began, self._ticked_at = self._ticked_at + TICK_SECONDS, now
        if now - began < TICK_SECONDS / 2:
            return
        for server in self._servers.values():
            if server.pending_since is not None:
                server.pending_since += now - max(began, server.pending_since)
        if now - began >= self.shortest:
            self._pauses.append(Pause(began, now - began))

    def asked(self, name: ServerName, now: float) -> None:
        self.tick(now)
        server = self._servers[name]
        server.pending_since, server.wait = now, server.wait or Wait(now)

    def failed(self, name: ServerName, timed_out: bool, now: float) -> None:
        self.tick(now)
        if server := self._servers.get(name):
            server.end_request(now)
            if not timed_out:
                server.note_connection(False, now)

    def answered(self, name: ServerName, server_id: str, has_routes: bool, now: float) -> None:
        self.tick(now)
        server = self._servers[name]
        server.end_request(now)
        server.long_wait_at = server.fell_silent_at(now)
        wait, server.wait = server.wait or Wait(now), None
        server.slowest = max(server.slowest or 0, wait.hung)
        if server_id != server.id:
            earlier = {server.id: server.answered_at}
            self._servers[name] = ServerSilences(server_id, now, server.path, earlier, server.slowest)
            return
        if wait.hung >= self.period and not before_the_end(wait.answered_by_detour, now):
            server.hung_until = now
        if now - server.answered_at >= self.shortest:
            self._judge_wait(name, wait, now)
        server.answered_at = now
        server.note_connection(has_routes, now)
        self._judge_absence(name, now)

    def answered_by_detour(self, name: ServerName, also_asked: Collection[ServerName], now: float) -> None:
        server = self._servers.get(name)
        if server is None:
            return
        if server.wait:
            server.wait.answered_by_detour = min(server.wait.answered_by_detour, now)
        for other in filter(None, map(self._servers.get, also_asked)):
            if other.wait and other.path.cluster == server.path.cluster:
                other.wait.neighbour_answered_by_detour = min(other.wait.neighbour_answered_by_detour, now)

    def note_leader_report(
        self, leader: ServerName, silences: Mapping[str, float], size: int, asked: float
    ) -> None:
        """Note how long ago the leader of a meta group of `size` heard from each peer."""
        if leader not in self._servers or self._servers[leader].hung_until >= asked:
            return  # It has just woken up, and has heard nobody.
        peers = {ServerName(leader.domain, name): silence for name, silence in silences.items()}
        missed = {name: silence for name, silence in peers.items() if silence >= MISSED_SECONDS}
        if size - len(missed) >= quorum(size):
            self._meta_leaders[leader.domain] = leader.name
            self._servers[leader].note_heard(asked)
            for name in peers.keys() & self._servers.keys():
                self._servers[name].note_report(leader.name, peers[name], asked)
            return
        # It misses most of them. If those answer us, it is the one that is cut off.
        answering = [silence for name, silence in missed.items() if self._answers(name, asked)]
        if size - len(answering) < quorum(size):
            self._servers[leader].note_report("", min(answering), asked)

    def note_follower_reports(self, leader: ServerName, silences: Collection[float], asked: float) -> None:
        """Note when followers last heard the leader. One that misses it may be cut off, so it takes two."""
        if leader in self._servers and silences and (len(silences) > 1 or min(silences) < MISSED_SECONDS):
            self._servers[leader].note_report("", min(silences), asked)

    def witness_requests(self, now: float) -> Iterator[WitnessRequest]:
        overdue = {name: late for name, server in self._servers.items() if (late := server.overdue_for(now))}
        for domain in {name.domain for name, late in overdue.items() if late < _WITNESS_SECONDS}:
            members = [name for name in self._servers if name.domain == domain]
            silent = [name for name in members if name in overdue]
            relayed = [name for name in silent if self._servers[name].path.relayed]
            leader = ServerName(domain, self._meta_leaders.get(domain, ""))
            is_in_doubt = leader in self._servers and (
                leader in silent or len(silent) >= quorum(len(members))
            )
            followers = sorted(set(members) - {leader}, key=lambda name: -self._servers[name].answered_at)
            yield WitnessRequest(
                domain, leader if is_in_doubt else None, followers, relayed if len(silent) > 1 else []
            )

    def take(self, now: float) -> Timing:
        self.tick(now)
        last_answers: dict[str, float] = {}
        for server in self._servers.values():
            last_answers |= {**server.earlier_process, server.id: server.answered_at}
        slowest = {name: server.slowest for name, server in self._servers.items()}
        timing = Timing(slowest, tuple(self._found), tuple(self._pauses), last_answers)
        self._found.clear()
        self._pauses.clear()
        for server in self._servers.values():
            server.slowest = None
        return timing

    def _answers(self, name: ServerName, now: float) -> bool:
        server = self._servers.get(name)
        return bool(server and not server.overdue_for(now) and now - server.hung_until > self.shortest)

    def _judge_wait(self, name: ServerName, wait: Wait, now: float) -> None:
        server = self._servers[name]
        # It fell silent at some time between the last answer and the request.
        began = min((server.answered_at + wait.asked) / 2, now - self.shortest)
        alone = all(abs(at - wait.asked) >= self.shortest for at in self._silences_of_others(name, now))
        # Between clusters, one stalled server holds up what others send: our requests and their heartbeats.
        may_be_held_up = server.path.relayed and not alone and self._spans_clusters(name.domain)
        # While our own connection is being made again, a detour shows first that it has woken up.
        end = min(now, wait.answered_by_detour)
        missed = (wait.missed and not may_be_held_up) or before_the_end(
            wait.neighbour_answered_by_detour, end
        )
        if missed and end - server.answered_at >= self.shortest:
            if wait.hung >= self.period:
                server.hung_until, began = now, min(began, end - self.shortest)
                self._found.append(Interruption("stall", name, began, end - began, confirmed=True))
            return
        was_running = before_the_end(min(wait.answered_by_detour, wait.heard_by_peer), now)
        hung_notably = wait.hung >= max(self.period, 2 * server.path.usual_reading)
        if hung_notably and alone and not was_running:
            self._found.append(Interruption("stall", name, began, now - began))
        elif hung_notably or (now - wait.asked >= self.shortest and not self._paused_in(wait)):
            self._found.append(Interruption("unreachable", name, began, now - began, confirmed=was_running))

    def _judge_absence(self, name: ServerName, now: float) -> None:
        """Record an isolation. Only at an answer, because until then it may be a stall or a restart."""
        server = self._servers[name]
        absence = server.absence
        if absence is None or absence.ended is None:
            return
        server.absence = None
        if absence.longest < self.shortest or absence.reports < 2 or server.hung_until >= absence.began:
            return
        last_other = max(self._silences_of_others(name, now), default=-math.inf)
        if self._spans_clusters(name.domain) and last_other > absence.began - self.shortest:
            return
        # On average it was last heard half a heartbeat before, and heard again half a heartbeat after.
        seconds = max(self.shortest, absence.ended - absence.began - HEARTBEAT_SECONDS)
        self._found.append(
            Interruption("isolation", name, absence.began + HEARTBEAT_SECONDS / 2, seconds, confirmed=True)
        )

    def _paused_in(self, wait: Wait) -> bool:
        return any(pause.began + pause.seconds >= wait.asked for pause in self._pauses)

    def _silences_of_others(self, name: ServerName, now: float) -> Iterator[float]:
        """Return when each other server last fell silent. Several at once point to a fault on the way."""
        return (server.fell_silent_at(now) for other, server in self._servers.items() if other != name)

    def _spans_clusters(self, domain: str) -> bool:
        return len({own.path.cluster for name, own in self._servers.items() if name.domain == domain}) > 1

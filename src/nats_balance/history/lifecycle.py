"""When members started and stopped. A stall or a cut route is neither."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from nats_balance.analysis.facts import DomainFacts
from nats_balance.config.checks import FrequentElections
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.stalls.timing import Timing

_OUTAGES_REMEMBERED = 20


@dataclass(frozen=True)
class LifecycleEvent:
    what: Literal["stop", "start", "silence"]
    """`silence`: only its return will show whether it has stopped, or has stalled or been cut off."""
    server: ServerName
    cluster: str
    at: float


@dataclass
class Member:
    id: str = ""
    down: LifecycleEvent | None = None
    """Since it was last ready."""
    answered_at: float = -math.inf
    cut_off: bool = False
    missed_at: float = -math.inf
    """When we or its peers last missed it."""
    returned_at: float = -math.inf
    """When it last came back without a restart, perhaps with an inflated term."""
    outage_ends: list[float] = field(default_factory=list)
    """Of its last stalls and isolations."""


@dataclass
class Lifecycle:
    members: dict[tuple[str, str], Member] = field(default_factory=dict)
    lifecycle_events: list[LifecycleEvent] = field(default_factory=list)
    """A stop is taken back when the same process answers again."""

    def update(
        self,
        domains: list[DomainFacts],
        now: float,
        keep: float,
        began: float | None = None,
        timing: Timing | None = None,
        merely_silent: Collection[str] = (),
        refusing: Collection[str] = (),
    ) -> None:
        """Note the starts and stops that a poll shows.

        The absence of the `merely_silent` is no stop yet. The host of each of the `refusing` has said that
        nothing listens on its port, which shows a stop even when no peer is left to miss it.
        """
        before, self.members = self.members, {}
        self.lifecycle_events = [event for event in self.lifecycle_events if now - event.at <= keep]
        read_at = now if began is None else began
        last_answers = timing.last_answers if timing else {}
        for domain in domains:
            for name, server in domain.members.items():
                member = self.members[domain.name, name] = before.get((domain.name, name)) or Member()
                member.answered_at = max(member.answered_at, last_answers.get(member.id, -math.inf))
                self._observe(member, server, domain, read_at, now, name in merely_silent, name in refusing)
        for interruption in timing.interruptions if timing else ():
            if interruption.kind != "unreachable" and interruption.server in self.members:
                member = self.members[interruption.server]
                member.missed_at = now
                ended = interruption.began + interruption.seconds
                member.outage_ends = [*member.outage_ends, ended][-_OUTAGES_REMEMBERED:]

    def _observe(
        self,
        member: Member,
        server: Server,
        domain: DomainFacts,
        read_at: float,
        now: float,
        unclear: bool,
        refuses: bool,
    ) -> None:
        meta = domain.record.meta
        cut_off = bool(
            meta
            and meta.reported_by_leader
            and any(r.server == server.name and r.contact != "heard" for r in meta.replicas)
        )
        restarted = server.answered and server.id != member.id
        if cut_off or server.state not in ("ready", "uncovered") or (restarted and member.id):
            member.missed_at = now
        if member.cut_off and not cut_off and not restarted:
            member.returned_at = now
        member.cut_off = cut_off and not restarted
        if restarted:
            self._note_restart(member, server, read_at)
        # When nobody answers, or its peers still hear it, the fault may be ours and it may not have stopped.
        peers_agree = cut_off or (server.state == "silent" and not (meta and meta.reported_by_leader))
        if server.state == "ready" and member.down:
            self._retract(member.down)
            member.down = None
        elif server.state == "disabled" and not member.down:
            self._note_down(member, LifecycleEvent("stop", server.full_name, server.cluster, now))
        elif not server.answered and (peers_agree if domain.answering else refuses):
            what: Literal["stop", "silence"] = "silence" if unclear or not member.id else "stop"
            if not member.down or (member.down.what, what) == ("silence", "stop"):
                since = member.answered_at if member.id else now
                self._note_down(member, LifecycleEvent(what, server.full_name, server.cluster, since))
        if server.answered:
            member.id, member.answered_at = server.id, now

    def _note_restart(self, member: Member, server: Server, read_at: float) -> None:
        started = read_at - (server.uptime or 0)
        if member.id and not (member.down and member.down.what == "stop"):
            stopped = min(member.answered_at, started)
            self._note_down(member, LifecycleEvent("stop", server.full_name, server.cluster, stopped))
        elif member.down and not member.id:
            self._retract(member.down)
        member.down = None
        if server.uptime is not None:
            self.lifecycle_events.append(LifecycleEvent("start", server.full_name, server.cluster, started))

    def _note_down(self, member: Member, event: LifecycleEvent) -> None:
        if member.down:
            self._retract(member.down)
        member.down = event
        self.lifecycle_events.append(event)

    def _retract(self, event: LifecycleEvent) -> None:
        self.lifecycle_events = [kept for kept in self.lifecycle_events if kept != event]

    @property
    def unproven(self) -> set[LifecycleEvent]:
        """The stops after which no new process has shown."""
        return {member.down for member in self.members.values() if member.down}

    def interrupted_since(self, domain: str, server: str | None, since: float) -> bool:
        member = self.members.get((domain, server or ""))
        return member is not None and member.missed_at >= since

    def restarting(self, settings: FrequentElections, now: float) -> set[ServerName]:
        """Return the members that keep restarting."""
        times = Counter(
            (event.what, event.server) for event in self.lifecycle_events if now - event.at <= settings.window
        )
        return {server for (_, server), seen in times.items() if seen >= settings.restart_limit}

"""When members stopped, started or were cut off."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from nats_balance.analysis.facts import DomainFacts
from nats_balance.config.checks import FrequentElections
from nats_balance.snapshot import Server


@dataclass(frozen=True)
class Event:
    what: Literal["stop", "start"]
    domain: str
    cluster: str
    server: str
    at: float


@dataclass
class Member:
    id: str = ""
    down: bool = False
    cut_off: bool = False
    missed_at: float = -math.inf
    """The last poll at which we or its peers missed it."""
    returned_at: float = -math.inf
    """When it last came back without a restart, perhaps with an inflated term."""


@dataclass
class Lifecycle:
    members: dict[tuple[str, str], Member] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)

    def update(self, domains: list[DomainFacts], now: float, keep: float) -> None:
        before, self.members = self.members, {}
        for domain in domains:
            for name, server in domain.members.items():
                member = self.members[domain.name, name] = before.get((domain.name, name)) or Member()
                self._observe(member, server, domain, now)
        self.events = [event for event in self.events if now - event.at <= keep]

    def _observe(self, member: Member, server: Server, domain: DomainFacts, now: float) -> None:
        meta = domain.record.meta
        cut_off = bool(
            meta
            and meta.witnessed
            and any(r.server == server.name and r.contact != "heard" for r in meta.replicas)
        )
        restarted = server.answered and server.id != member.id
        if cut_off or server.state not in ("ready", "uncovered") or (restarted and member.id):
            member.missed_at = now
        if restarted and server.uptime is not None:
            self.events.append(Event("start", domain.name, server.cluster, server.name, now - server.uptime))
        if member.cut_off and not cut_off and not restarted:
            member.returned_at = now
        member.cut_off = cut_off and not restarted
        # When nobody answers, or its peers still hear it, the fault may be ours and it may not have stopped.
        down = server.state in ("booting", "disabled") or (
            not server.answered and domain.answering and cut_off
        )
        down |= server.state == "silent" and domain.answering and not (meta and meta.witnessed)
        if down and not member.down:
            self.events.append(Event("stop", domain.name, server.cluster, server.name, now))
        member.down = down or (member.down and server.state != "ready")
        member.id = server.id or member.id

    def interrupted_since(self, domain: str, server: str | None, since: float) -> bool:
        return any(e.at >= since and (e.domain, e.server) == (domain, server) for e in self.events)

    def restarting(self, settings: FrequentElections, now: float) -> set[tuple[str, str]]:
        """Domain and name of the members that keep restarting."""
        times = Counter((e.what, e.domain, e.server) for e in self.events if now - e.at <= settings.window)
        return {
            (domain, server) for (_, domain, server), seen in times.items() if seen >= settings.restart_limit
        }

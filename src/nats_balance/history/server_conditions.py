"""What was wrong with each server, and when. Elections are explained from it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.health import cut_off
from nats_balance.history.lifecycle import LifecycleEvent
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.stalls.timing import Timing

ConditionKind = Literal[
    "stall", "isolation", "no route", "restart", "stopped", "silent", "cpu", "slow route", "backlog"
]
OUTAGES: tuple[ConditionKind, ...] = ("stall", "isolation", "no route")
"""These upset every group that the server is in. The other kinds can only cost it its own leaderships."""

_AFTERMATH_SECONDS = 20
"""A member that returns unseats its leaders at its next vote, and each vote can take 9 s."""
_BUSY_CPU = 0.9
_SLOW_ROUTE_SECONDS, _SLOW_ROUTE_BYTES = 1, 2**20


@dataclass(frozen=True)
class ServerCondition:
    kind: ConditionKind
    server: ServerName
    began: float
    ended: float

    def is_near(self, after: float, at: float) -> bool:
        """Whether it may have caused an election between those times."""
        return self.began <= at and after <= self.ended + _AFTERMATH_SECONDS


class ServerConditionLog:
    def __init__(self) -> None:
        self._ended: list[ServerCondition] = []
        self._lasting: dict[tuple[ConditionKind, ServerName], ServerCondition] = {}
        self._last_poll: float | None = None

    def remember(self) -> tuple[list[ServerCondition], list[ServerCondition]]:
        """Return those that have ended, and those that last."""
        return self._ended, list(self._lasting.values())

    def resume(self, ended: list[ServerCondition], lasting: list[ServerCondition]) -> None:
        self._ended, self._lasting = ended, {(own.kind, own.server): own for own in lasting}

    def update(
        self,
        domains: list[DomainFacts],
        behind: set[ServerName],
        seem_stopped: set[ServerName],
        timing: Timing | None,
        lifecycle_events: list[LifecycleEvent],
        now: float,
        keep: float,
    ) -> dict[ServerName, list[ServerCondition]]:
        """Add this poll's conditions, and return the recent ones. `behind` have a Raft backlog."""
        before, self._lasting = self._lasting, {}
        for domain in domains:
            for kind, name in _at_this_poll(domain, behind, seem_stopped):
                server = ServerName(domain.name, name)
                earlier = before.pop((kind, server), None)
                began = earlier.began if earlier else self._last_poll or now
                self._lasting[kind, server] = ServerCondition(kind, server, began, now)
        self._last_poll = now
        started = {
            server.full_name: now - server.uptime
            for domain in domains
            for server in domain.members.values()
            if server.answered and server.uptime is not None
        }
        self._ended = [
            _in_hindsight(condition, started)
            for condition in (*self._ended, *before.values())
            if now - condition.ended <= keep
        ]
        for each in timing.interruptions if timing else ():
            if each.kind != "unreachable":
                self._ended.append(
                    ServerCondition(each.kind, each.server, each.began, each.began + each.seconds)
                )
        restarts = [
            ServerCondition(
                "stopped" if event.what == "stop" else "restart", event.server, event.at, event.at
            )
            for event in lifecycle_events
            if event.what != "silence"
        ]
        by_server = defaultdict(list)
        for condition in (*self._ended, *self._lasting.values(), *restarts):
            by_server[condition.server].append(condition)
        return dict(by_server)


def _in_hindsight(condition: ServerCondition, started: dict[ServerName, float]) -> ServerCondition:
    """A server whose process is older than its stop was only silent."""
    if condition.kind == "stopped" and started.get(condition.server, math.inf) < condition.began:
        return replace(condition, kind="silent")
    return condition


def _at_this_poll(
    domain: DomainFacts, behind: set[ServerName], seem_stopped: set[ServerName]
) -> Iterator[tuple[ConditionKind, str]]:
    cuts = domain.record.confirmed_cuts
    yield from (("no route", name) for name in cut_off(domain.members, cuts, None))
    for name, server in domain.members.items():
        if server.state == "silent":
            may_be_running = server.still_heard or not (server.id and domain.answering)
            yield "stopped" if server.full_name in seem_stopped and not may_be_running else "silent", name
    for cluster in domain.clusters:
        yield from _strains(cluster, behind)


def _strains(cluster: ClusterFacts, behind: set[ServerName]) -> Iterator[tuple[ConditionKind, str]]:
    strained: dict[ConditionKind, list[Server]] = {
        "cpu": [server for server in cluster.ready if (server.cpu or 0) >= _BUSY_CPU],
        "slow route": [server for server in cluster.ready if _most_routes_are_slow(server)],
        "backlog": [server for server in cluster.ready if server.full_name in behind],
    }
    for kind, servers in strained.items():
        # What most servers share points to none of them.
        if 2 * len(servers) <= len(cluster.ready):
            yield from ((kind, server.name) for server in servers)


def _most_routes_are_slow(server: Server) -> bool:
    """Whether most of its routes are slow. A single one may be the fault of its other end."""
    routes = server.routes or ()
    slow = [r for r in routes if (r.rtt or 0) >= _SLOW_ROUTE_SECONDS or r.pending >= _SLOW_ROUTE_BYTES]
    return 2 * len(slow) > len(routes)

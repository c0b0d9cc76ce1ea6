"""Turns what one poll has added to the history into events."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from nats_balance.common.text import count, listing, span
from nats_balance.history.elections import Change, GroupElections
from nats_balance.history.lifecycle import LifecycleEvent
from nats_balance.history.moves import MoveChange
from nats_balance.history.operations import OperationChange
from nats_balance.history.server_conditions import ServerCondition
from nats_balance.model import events
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.stalls.timing import Interruption, Timing

BURST = 20
"""More elections than this at one poll are also summed up."""
_MOST_ELECTION_EVENTS = 5000
_TOGETHER_SECONDS = 3


@dataclass(frozen=True)
class EventBuilder:
    servers: Mapping[ServerName, Server]
    server_conditions: Mapping[ServerName, Sequence[ServerCondition]]
    now: float
    wall: float
    """`now`, in seconds since 1970."""

    def start_or_stop(
        self, event: LifecycleEvent, while_away: bool
    ) -> events.ServerStart | events.ServerStop:
        name, server, time = event.server.name, self.servers[event.server], self._time(event.at)
        if event.what == "start":
            message = f"{name} started, as version {server.version}."
            return events.ServerStart(
                time=time, message=message, version=server.version, **events.names_of(server)
            )
        message = f"{name} stopped{' its JetStream' if server.state == 'disabled' else ''}"
        message += " at some time after this, while the exporter was away." if while_away else "."
        return events.ServerStop(time=time, message=message, **events.names_of(server))

    def timing(self, timing: Timing) -> Iterator[events.Event]:
        for pause in timing.pauses:
            message = f"The exporter itself did not run for {span(pause.seconds)}, and saw nothing meanwhile."
            yield events.ExporterEvent(time=self._time(pause.began), message=message, what="paused")
        together: list[list[Interruption]] = []
        for each in sorted(timing.interruptions, key=lambda interruption: interruption.began):
            if each.kind != "unreachable":
                if each.server in self.servers:
                    yield self._outage(each)
            elif together and each.began - together[-1][0].began < _TOGETHER_SECONDS:
                together[-1].append(each)
            else:
                together.append([each])
        yield from map(self._unreachable, together)

    def elections(self, domain: str, found: list[GroupElections]) -> Iterator[events.Event]:
        changes = [(elected, change) for elected in found for change in elected.changes]
        total = sum(elected.times for elected in found)
        if total > BURST:
            lost = dict(Counter(change.loser for _, change in changes if change.loser).most_common(5))
            message = f"{count(total, 'election')} since the poll before."
            if lost:
                message += (
                    f" They were lost by {listing(f'{name} ({times:,})' for name, times in lost.items())}."
                )
            time = self._time(self.now)
            yield events.ElectionBurst(time=time, message=message, domain=domain, elections=total, lost=lost)
        yield from (self._election(elected, change) for elected, change in changes[-_MOST_ELECTION_EVENTS:])

    def move(self, change: MoveChange) -> events.Event:
        asset, move = change.stream.asset, change.move
        verb = {"started": "began to move", "finished": "has moved", "cancelled": "is no longer moving"}
        return events.StreamMove(
            time=self._time(self.now),
            message=f"Stream {asset} {verb[change.change]}{move.in_words}.",
            domain=asset.domain,
            account=asset.account,
            stream=asset.stream,
            change=change.change,
            leaving=move.leaving,
            arriving=move.arriving,
        )

    def operation(self, change: OperationChange) -> events.Event:
        message = f"A run of `nats-balance {change.command}` {change.change}"
        if change.step_downs:
            message += f", after {count(change.step_downs, 'step-down')}"
        return events.Operation(
            time=self._time(change.at),
            message=f"{message}.",
            run=change.run,
            command=change.command,
            change=change.change,
        )

    def _outage(self, each: Interruption) -> events.Event:
        name, time, seconds = each.server.name, self._time(each.began), round(each.seconds, 1)
        names = events.names_of(self.servers[each.server])
        if each.kind == "isolation":
            message = f"{name} was cut off from its peers for {span(seconds)}."
            return events.Isolation(time=time, message=message, seconds=seconds, **names)
        message = f"{name} stalled for {span(seconds)}"
        message += ", and its peers missed it too." if each.confirmed else "; no peer could confirm it."
        return events.Stall(time=time, message=message, seconds=seconds, confirmed=each.confirmed, **names)

    def _unreachable(self, together: list[Interruption]) -> events.Event:
        names = tuple(sorted({each.server.name for each in together}))
        seconds = round(max(each.seconds for each in together), 1)
        why = "That was no stall." if all(each.confirmed for each in together) else "No peer could tell why."
        return events.Unreachable(
            time=self._time(together[0].began),
            message=f"The exporter did not reach {listing(names)} for {span(seconds)}. {why}",
            servers=names,
            seconds=seconds,
        )

    def _election(self, elected: GroupElections, change: Change) -> events.Event:
        asset, at = elected.asset, change.at or self.now
        server_conditions = self.server_conditions.get(ServerName(asset.domain, change.loser or ""), ())
        circumstances = {
            condition.kind
            for condition in server_conditions
            if condition.is_near(change.at or elected.after, at)
        }
        loser = self.servers.get(ServerName(asset.domain, change.loser or ""))
        if "stopped" in circumstances:
            is_back = loser is not None and loser.state == "ready"
            circumstances -= {"silent", "stopped"} if is_back else {"silent", "restart"}
        subject = f"{asset.kind.capitalize()} {asset}" if asset.stream else "The meta group"
        message = f"{subject} elected {change.winner or 'a leader'}"
        if change.loser:
            message += f", after {change.loser}"
        if circumstances:
            message += f" ({listing(sorted(circumstances))})"
        return events.Election(
            time=self._time(at),
            message=f"{message}.",
            kind=asset.kind,
            domain=asset.domain,
            account=asset.account or None,
            stream=asset.stream or None,
            consumer=asset.consumer or None,
            loser=change.loser,
            winner=change.winner,
            circumstances=tuple(sorted(circumstances)),
        )

    def _time(self, at: float) -> datetime:
        return datetime.fromtimestamp(max(0, round(self.wall - self.now + at, 3)), UTC)

"""Everything remembered between polls."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from nats_balance.analysis.facts import DomainFacts
from nats_balance.common.text import timestamp
from nats_balance.config.schema import Config
from nats_balance.history.backlogs import BacklogTracker
from nats_balance.history.consumers import ConsumerTracker
from nats_balance.history.election_log import RATE_SECONDS, ElectionLog, ElectionScope
from nats_balance.history.elections import TERMS_LATE_SECONDS, ElectionFinder, GroupElections
from nats_balance.history.event_builder import EventBuilder
from nats_balance.history.lifecycle import Lifecycle, LifecycleEvent
from nats_balance.history.memory import Away, HistoryMemory
from nats_balance.history.moves import MoveSummary, MoveTracker
from nats_balance.history.operations import OperationLog
from nats_balance.history.rates import RateTracker
from nats_balance.history.server_conditions import ServerConditionLog
from nats_balance.history.streams import StreamSummary, StreamTracker
from nats_balance.history.summary import HistorySummary, Method
from nats_balance.history.unwatched import UnwatchedMembers
from nats_balance.model.announcement import HeardAnnouncements
from nats_balance.model.events import Event, ServerStart, ServerStop
from nats_balance.model.evidence import Evidence
from nats_balance.model.snapshot import ASSET_KINDS, Asset, Server, Snapshot, quorum
from nats_balance.stalls.timing import Timing
from nats_balance.stalls.totals import StallTotals

_ELECTIONS_OF_A_MOVE = 4


class History:
    def __init__(self) -> None:
        self._operations = OperationLog()
        self._stalls, self._backlogs = StallTotals(), BacklogTracker()
        self._server_conditions = ServerConditionLog()
        self._moves, self._rates = MoveTracker(), RateTracker()
        self._moved_at: dict[Asset, float] = {}
        self._reported: dict[LifecycleEvent, ServerStart | ServerStop] = {}
        self._lifecycle, self._log = Lifecycle(), ElectionLog()
        self._finders: dict[str, ElectionFinder] = {}
        self._streams: dict[str, StreamTracker] = {}
        self._consumers = ConsumerTracker()
        self._meta_sizes: dict[str, dict[int, float]] = {}
        """By domain: when each size was last seen."""
        self._watched_since: dict[ElectionScope, float] = {}
        self._began = self._last_poll = math.inf
        self._away: list[Away] = []
        self._unwatched_members = UnwatchedMembers()

    def remember(self) -> HistoryMemory:
        """It shares lists with the history, so encode it before the next update."""
        return HistoryMemory(
            began=self._began,
            last_poll=self._last_poll,
            away=self._away,
            unwatched_members=self._unwatched_members,
            watched_since=list(self._watched_since.items()),
            elections=self._log.recent,
            stalls=self._stalls.remember(),
            lifecycle=self._lifecycle,
            starts_and_stops=list(self._reported.items()),
            server_conditions=self._server_conditions.remember(),
            operations=self._operations.remember(),
            meta_sizes=[(name, *seen) for name, sizes in self._meta_sizes.items() for seen in sizes.items()],
            backlogs=self._backlogs.remember(),
            moves=self._moves.remember(),
            rates=self._rates.remember(),
            streams={domain: tracker.remember() for domain, tracker in self._streams.items()},
            consumers=self._consumers.remember(),
        )

    def resume(self, memory: HistoryMemory, members: Sequence[Server], now: float) -> None:
        """Go on from an earlier process's last poll, which had these members."""
        self._began, self._last_poll = memory.began, memory.last_poll
        self._away = [*memory.away, Away(memory.last_poll, now)]
        self._watched_since, self._log.recent = dict(memory.watched_since), memory.elections
        self._lifecycle, self._reported = memory.lifecycle, dict(memory.starts_and_stops)
        self._unwatched_members = memory.unwatched_members
        self._stalls.resume(memory.stalls)
        self._server_conditions.resume(*memory.server_conditions)
        self._operations.resume(memory.operations)
        self._backlogs.resume(memory.backlogs)
        self._rates.resume(memory.rates)
        self._consumers.resume(memory.consumers)
        for domain, streams in memory.streams.items():
            own = [server for server in members if server.domain == domain]
            self._streams[domain] = StreamTracker()
            self._streams[domain].resume(domain, streams, own)
            self._unwatched_members.note_absence(own, timestamp(streams.polled_at))
        self._moves.resume(memory.moves, (group for own in self._streams.values() for group in own.groups))
        for domain, size, at in memory.meta_sizes:
            self._meta_sizes.setdefault(domain, {})[size] = at
        # However long the exporter was away, a removal in that time gets its whole window.
        for sizes in self._meta_sizes.values():
            sizes[max(sizes, key=sizes.__getitem__)] = now

    def update(
        self,
        snapshot: Snapshot,
        domains: list[DomainFacts],
        evidence: Evidence,
        timing: Timing | None,
        config: Config,
        now: float,
        wall: float,
    ) -> HistorySummary:
        """Add one poll, and return the summary. `timing` is None where the servers are not timed."""
        settings = config.checks.frequent_elections
        keep = max(settings.window, RATE_SECONDS) + 2 * settings.restart_grace
        self._began = min(self._began, now)
        began = now if evidence.began is None else evidence.began
        merely_silent, refusing = _merely_silent(snapshot, domains, evidence), _refusing(snapshot)
        self._lifecycle.update(domains, now, keep, began, timing, merely_silent, refusing)
        # A refusal shows a stop before its peers miss the server.
        seem_stopped = {event.server for event in self._lifecycle.unproven if event.what == "stop"}
        seem_stopped |= {server.full_name for server in snapshot.servers if server.name in refusing}
        ready = {server.full_name for server in snapshot.servers if server.member and server.state == "ready"}
        backlogs = self._backlogs.update(evidence.backlogs, ready, config, now)
        behind = {name for name, backlog in backlogs.items() if backlog.lasting}
        server_conditions = self._server_conditions.update(
            domains, behind, seem_stopped, timing, self._lifecycle.lifecycle_events, now, keep
        )
        moves = self._moves.update(domains, now)
        self._moved_at = {asset: at for asset, at in self._moved_at.items() if now - at <= TERMS_LATE_SECONDS}
        self._moved_at |= dict.fromkeys(moves.streams, now)
        rates = self._rates.update(
            domains, config.checks.load_imbalance.window, began, now, evidence.has_consumers
        )
        found = self._find_elections(domains, evidence, moves, config, now)
        members = {server.full_name: server for server in snapshot.servers if server.member}
        builder = EventBuilder(members, server_conditions, now, wall)
        events, retracted = self._start_and_stop_events(builder, keep)
        events += [event for domain, own in found.items() for event in builder.elections(domain, own)]
        events += map(builder.move, moves.changes)
        responsiveness = None
        if timing:
            responsiveness = self._stalls.update(timing, now, config.checks.server_stalled.window)
            events += builder.timing(timing)
        scopes = _scopes(domains)
        streams = self._stream_summary(snapshot, domains, evidence, config, now)
        self._away = [away for away in self._away if now - away.ended <= keep]
        self._watched_since = {scope: now for scope, ready in scopes.items() if ready} | self._watched_since
        return HistorySummary(
            now,
            self._began,
            elections={scope: self._log.totals[scope] for scope in scopes},
            methods={
                scope: _method(scope.domain, ready, evidence) for scope, ready in scopes.items() if ready
            },
            recent_elections=list(self._log.recent),
            leaders_lost=Counter(self._log.lost),
            lifecycle_events=list(self._lifecycle.lifecycle_events),
            unproven_stops=self._lifecycle.unproven,
            server_conditions=server_conditions,
            responsiveness=responsiveness,
            backlogs=backlogs,
            events=events,
            retracted=retracted,
            keep_restarting=self._lifecycle.restarting(settings, now)
            - {server.full_name for server in snapshot.servers if server.maintenance},
            streams=streams,
            consumers=self._consumers.update(
                snapshot,
                domains,
                config.filters,
                lambda own: self._is_known(own) and own not in streams.made_again,
            ),
            moves=moves,
            rates=rates,
            largest_meta_size={d.name: self._largest_meta_size(d, config, now) for d in domains},
            watched_since=self._watched_since,
            away=self._away,
            runs=self._operations.runs,
            unwatched_members=self._unwatched_members.update(members.keys() - ready, config.filters),
            last_answers={
                name: wall - now + member.answered_at
                for name, server in members.items()
                if not server.answered and (member := self._lifecycle.members[name]).id
            },
        )

    @property
    def wants_announcements_since(self) -> float | None:
        """After `update`: from when to read them, for `with_announcements`. None if they are not needed."""
        return self._operations.wanted_since

    def with_announcements(
        self, summary: HistorySummary, announcements: HeardAnnouncements, wall: float
    ) -> HistorySummary:
        """Excuse the elections that runs have announced, and add their events. `wall` is as for `update`."""
        builder = EventBuilder({}, {}, summary.now, wall)
        events = map(builder.operation, self._operations.update(announcements, summary.now))
        return dataclasses.replace(
            summary,
            events=[*summary.events, *events],
            why_runs_are_unknown=self._operations.refusal or "",
            runs=self._operations.runs,
        )

    def _find_elections(
        self, domains: list[DomainFacts], evidence: Evidence, moves: MoveSummary, config: Config, now: float
    ) -> dict[str, list[GroupElections]]:
        """Log the elections since the previous poll, and return them by domain."""
        self._finders = {
            domain.name: self._finders.get(domain.name) or ElectionFinder() for domain in domains
        }
        found = {d.name: self._finders[d.name].update(d, evidence, self._lifecycle, now) for d in domains}
        everywhere = [self._excusing_moves(elected) for own in found.values() for elected in own]
        new = self._log.add(everywhere, now, config.checks.frequent_elections.window)
        is_repairing = any(cohort.sample.in_repair for domain in domains for cohort in domain.cohorts)
        self._operations.note_poll(new, bool(moves.streams) or is_repairing, min(self._last_poll, now), now)
        self._last_poll = now
        return found

    def _excusing_moves(self, elected: GroupElections) -> GroupElections:
        if elected.asset.parent in self._moved_at and elected.times <= _ELECTIONS_OF_A_MOVE:
            return replace(elected, expected=True)
        return elected

    def _start_and_stop_events(self, builder: EventBuilder, keep: float) -> tuple[list[Event], list[Event]]:
        """Return the events of new starts and stops, and those of the stops that are retracted."""
        before, away_since = self._reported, self._away[-1].began if self._away else -math.inf
        self._reported = {
            event: before.get(event) or builder.start_or_stop(event, event.at <= away_since)
            for event in self._lifecycle.lifecycle_events
            if event.what != "silence"
        }
        new: list[Event] = [reported for event, reported in self._reported.items() if event not in before]
        dropped = (event for event in before if event not in self._reported)
        return new, [before[event] for event in dropped if builder.now - event.at <= keep]

    def _stream_summary(
        self, snapshot: Snapshot, domains: list[DomainFacts], evidence: Evidence, config: Config, now: float
    ) -> StreamSummary:
        summary = StreamSummary()
        configs = {config.asset: config for config in snapshot.stream_configs}
        self._streams = {domain.name: self._streams.get(domain.name) or StreamTracker() for domain in domains}
        for domain in domains:
            self._streams[domain.name].update(
                domain, configs, evidence.oldest_messages, config, now, snapshot.taken_at, summary
            )
        return summary

    def _is_known(self, stream: Asset) -> bool:
        return stream in self._streams.get(stream.domain, ())

    def _largest_meta_size(self, domain: DomainFacts, config: Config, now: float) -> int:
        sizes = self._meta_sizes.setdefault(domain.name, {})
        # Until it has a leader, a server guesses the size from its configured routes.
        if domain.meta and domain.meta.leader:
            sizes[domain.meta.size] = now
        return max(
            (size for size, at in sizes.items() if now - at <= config.checks.meta_size_decreased.window),
            default=0,
        )


def _merely_silent(snapshot: Snapshot, domains: list[DomainFacts], evidence: Evidence) -> set[str]:
    failures = (failure for target in snapshot.targets for failure in target.failures)
    names = {failure.server for failure in failures if failure.reason == "timeout"}
    for domain in domains:
        # Through the system account, most servers seem gone when the one that relays is cut off.
        answering = sum(server.answered for server in domain.members.values())
        if domain.name in evidence.with_advisories and answering < quorum(len(domain.members)):
            names.update(domain.not_ready)
    return names


def _refusing(snapshot: Snapshot) -> set[str]:
    failures = (failure for target in snapshot.targets for failure in target.failures)
    return {failure.server for failure in failures if failure.is_refusal}


def _scopes(domains: list[DomainFacts]) -> dict[ElectionScope, list[Server]]:
    """Return where elections can happen, with the servers there that are ready."""
    scopes: dict[ElectionScope, list[Server]] = {}
    for domain in domains:
        if domain.record.clustered and domain.members:
            scopes[ElectionScope(domain.name, "", "meta")] = [
                server for cluster in domain.clusters for server in cluster.ready
            ]
            scopes |= {
                ElectionScope(domain.name, c.name, kind): c.ready
                for c in domain.clusters
                for kind in ASSET_KINDS
            }
    return scopes


def _method(domain: str, ready: list[Server], evidence: Evidence) -> Method:
    if domain in evidence.with_advisories:
        return "advisories"
    with_terms = [(domain, server.name) in evidence.with_terms for server in ready]
    if all(with_terms):
        return "terms"
    return "mixed" if any(with_terms) else "leader_changes"

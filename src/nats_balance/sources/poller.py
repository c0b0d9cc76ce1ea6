"""One poll of every target."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.evidence import Evidence
from nats_balance.snapshot import Asset, Failure, Group, Snapshot, TargetStatus
from nats_balance.sources.advisories import AdvisoryInbox
from nats_balance.sources.endpoint import Endpoint, Source, Traffic
from nats_balance.sources.errors import ReadError
from nats_balance.sources.http import HttpSource
from nats_balance.sources.reader import ServerReader
from nats_balance.sources.roster import Absences, Roster
from nats_balance.sources.system import SystemSource
from nats_balance.sources.terms import Terms, Turns, replicated_accounts
from nats_balance.sources.watch import Watch, within
from nats_balance.sources.zones import with_configured_zones


@dataclass(frozen=True)
class Poll:
    snapshot: Snapshot
    evidence: Evidence
    errors: Counter[str]
    """By reason."""
    notices: tuple[str, ...]
    """Faults that cost no server's data."""


@dataclass
class _Polled:
    """A source, and how it fared in this poll."""

    source: Source
    watches: dict[str, Watch] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)
    error: ReadError | None = None

    def failures(self) -> list[tuple[Watch | None, ReadError]]:
        if self.error:
            return [(None, self.error)]
        return [
            (w, w.error) for w in self.watches.values() if w.error and (w.last_seen or not w.endpoint.guessed)
        ]


class Poller:
    def __init__(
        self,
        config: Config,
        *,
        elections: bool = False,
        traffic: Traffic | None = None,
        roster: Roster | None = None,
    ) -> None:
        """`elections` adds the terms and advisories that only a series of polls can use."""
        self.traffic, self.roster = traffic or Traffic(), roster or Roster()
        self._config, self._elections = config, elections
        self._inbox = AdvisoryInbox()
        # A poller that replaces another has not heard what was announced in between.
        self._inbox.note_gap()
        self._turns = Turns(config.limits.term_accounts_per_poll, config.interval)
        self._known: dict[Asset, Group] = {}
        self._in_flight = asyncio.Semaphore(config.limits.requests_in_flight)
        self._polled = [_Polled(self._source(target)) for target in config.targets]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.close()

    async def close(self) -> None:
        for polled in self._polled:
            await asyncio.gather(*(watch.close() for watch in polled.watches.values()))
            await polled.source.close()

    async def poll(self) -> Poll:
        advisories, taken_at = self._inbox.take(), time.time()
        taken: set[str] = set()
        async with asyncio.TaskGroup() as tasks:
            for polled in self._polled:
                tasks.create_task(self._read_source(polled, taken))
        watches = [watch for polled in self._polled for watch in polled.watches.values()]
        terms, with_terms = await self._read_terms(watches) if self._elections else ({}, frozenset())
        # In a thread, so that scrapes are served meanwhile.
        snapshot = await asyncio.to_thread(self._assemble, watches, taken_at)
        side_errors = [(watch.endpoint.address, watch.side_error) for watch in watches if watch.side_error]
        listening = set()
        for polled in self._polled:
            if isinstance(polled.source, SystemSource):
                if deaf := polled.source.deaf():
                    side_errors.append((polled.source.target.label, deaf))
                else:
                    listening |= {watch.last_seen[0] for watch in polled.watches.values() if watch.last_seen}
        evidence = Evidence(
            terms,
            with_terms,
            frozenset(listening),
            advisories,
            self._inbox.waiting_for(),
            self._inbox.take_gap(),
        )
        failed = [error for polled in self._polled for _, error in polled.failures()] + [
            error for _, error in side_errors
        ]
        return Poll(
            snapshot,
            evidence,
            Counter(error.reason for error in failed),
            tuple(f"{where}: {error}" for where, error in side_errors),
        )

    def _source(self, target: Target) -> Source:
        if target.is_system_account:
            return SystemSource(target, self._config, self.traffic, self._inbox if self._elections else None)
        return HttpSource(target, self._config, self.traffic)

    async def _read_source(self, polled: _Polled, taken: set[str]) -> None:
        polled.error, polled.listed = None, set()
        for watch in polled.watches.values():
            watch.reading = watch.side_error = None
        try:
            endpoints = await within(self._config.timeout, polled.source.endpoints())
            if len(endpoints) > self._config.limits.targets:
                raise ReadError(
                    "too_large", f"it leads to {len(endpoints)} servers, more than limits.targets"
                )
        except ReadError as error:
            polled.error = ReadError(error.reason, str(error))
            return
        await asyncio.gather(*(self._read_endpoint(polled, endpoint, taken) for endpoint in endpoints))
        for address in polled.watches.keys() - polled.listed:
            await polled.watches.pop(address).close()

    async def _read_endpoint(self, polled: _Polled, endpoint: Endpoint, taken: set[str]) -> None:
        if endpoint.address in polled.listed or len(polled.listed) >= self._config.limits.targets:
            return
        polled.listed.add(endpoint.address)
        if endpoint.address not in polled.watches:
            polled.watches[endpoint.address] = Watch(
                endpoint, self._config, ServerReader(self._config, self._known)
            )
        watch = polled.watches[endpoint.address]
        watch.endpoint = endpoint
        if watch.backing_off:
            return
        async with self._in_flight:
            await watch.read(taken)
            neighbours = () if watch.error else await watch.neighbours()
        await asyncio.gather(*(self._read_endpoint(polled, neighbour, taken) for neighbour in neighbours))

    async def _read_terms(self, watches: list[Watch]) -> tuple[Terms, frozenset[tuple[str, str]]]:
        held = {
            watch: replicated_accounts(watch.reading)
            for watch in watches
            if watch.reading and watch.reading.meta
        }
        due = self._turns.due(set().union(*held.values()), asyncio.get_running_loop().time())
        terms: Terms = {}
        with_terms = set()

        async def read(watch: Watch) -> None:
            async with self._in_flight:
                if watch.reading and await watch.read_terms(watch.reading, held[watch] & due, terms):
                    with_terms.add((watch.reading.server.domain, watch.reading.server.name))

        await asyncio.gather(*map(read, held))
        return terms, frozenset(with_terms)

    def _assemble(self, watches: list[Watch], taken_at: float) -> Snapshot:
        readings = [watch.reading for watch in watches if watch.reading]
        assembly = self.roster.assemble(readings, self._absences())
        by_id = {reading.server.id: reading.server for reading in readings}
        readings.clear()
        for watch in watches:
            # One at a time, because freeing a reading holds the interpreter's lock.
            watch.reading = None
            if server := by_id.get(watch.server_id):
                watch.last_seen = server.domain, server.name
        self._known.clear()
        self._known.update({group.asset: group for group in assembly.groups if len(group.replicas) > 1})
        snapshot = Snapshot(
            taken_at,
            self._target_statuses(),
            tuple(assembly.domains),
            tuple(assembly.servers),
            tuple(assembly.groups),
            tuple(assembly.placements),
            self._config.filters.active,
        )
        return with_configured_zones(snapshot, self._config.zones)

    def _absences(self) -> Absences:
        errors: dict[tuple[str, str], str] = {}
        unattributed = False
        for polled in self._polled:
            unattributed |= isinstance(polled.source, SystemSource)
            for watch, error in polled.failures():
                known = [w.last_seen for w in ([watch] if watch else polled.watches.values()) if w.last_seen]
                errors |= dict.fromkeys(known, str(error))
                unattributed |= not known
        hosts = [
            name for target in self._config.targets for name in (target.host, target.host.partition(".")[0])
        ]
        return Absences(errors, unattributed, hosts)

    def _target_statuses(self) -> tuple[TargetStatus, ...]:
        statuses: dict[str, TargetStatus] = {}
        for polled in self._polled:
            target = polled.source.target
            several = target.is_system_account or target.resolves_each_poll or self._config.discover
            failures = tuple(
                Failure(
                    error.reason,
                    f"{watch.endpoint.address}: {error}" if watch and several else str(error),
                    watch.last_seen[1] if watch and watch.last_seen else "",
                )
                for watch, error in polled.failures()
            )
            up = not polled.error and any(not watch.error for watch in polled.watches.values())
            # Targets that differ only in their credentials share a label.
            if up or target.label not in statuses:
                statuses[target.label] = TargetStatus(target.label, up, failures)
        return tuple(statuses.values())

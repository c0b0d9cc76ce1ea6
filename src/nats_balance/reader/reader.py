"""Reads a live cluster for as long as a command runs."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from msgspec import structs

from nats_balance.analysis.facts import analyse
from nats_balance.collect.announcements import read_announcements
from nats_balance.collect.poll import Poll
from nats_balance.collect.poller import Poller, PollerMemory
from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config, Filters
from nats_balance.history.recorder import History
from nats_balance.history.verifications import Verifications
from nats_balance.model.announcement import HeardAnnouncements
from nats_balance.model.snapshot import ServerName, Snapshot
from nats_balance.model.verification import Verification
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.memory import ReaderMemory
from nats_balance.reader.quiet_polls import QuietPolls
from nats_balance.reconcile.damaged_copies import with_damaged_copies
from nats_balance.reconcile.reconciler import Reconciler
from nats_balance.stalls.prober import Prober
from nats_balance.stalls.timing import Timing
from nats_balance.transport.connector import Connector
from nats_balance.transport.endpoint import Endpoint, Traffic

T = TypeVar("T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 1.5
_LEAST_POLLS_TO_GIVE_UP = 4
"""A large system takes long to poll, and a condition needs three polls to be confirmed."""
_TIMEOUT_IN_CONFIRM_AFTERS = 3


@dataclass
class _Reading:
    began: float
    polling_seconds: float = 0
    busy_seconds: float = 0


class Reader:
    """Owns the poller, the reconciler and the history, and so all that one poll leaves for the next."""

    def __init__(
        self, config: Config, clock: Clock, connector: Connector, history: History | None = None
    ) -> None:
        """Only the exporter has a `history`. Its polls also read terms and advisories, and may be quiet."""
        self.config, self.clock, self.connector = config, clock, connector
        self.latest = ClusterState(Snapshot(taken_at=0), [])
        self.traffic = Traffic()
        self.failures = Failures()
        """Bugs of our own, for the caller to take and report."""
        self.verifications = Verifications()
        """An exporter's own."""
        self.known_damage: Sequence[Verification] = ()
        """For a command: what an exporter has found."""
        self._history, self._reconciler = history, Reconciler()
        self._poller: Poller | None = None
        self._quiet_polls: QuietPolls | None = None
        self._for_next_poller: PollerMemory | None = None
        self._replaced: list[Poller] = []
        """After a reload, the servers are timed through the old poller until the new one has found them."""
        self._prober: Prober | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def read(self) -> ClusterState:
        """Poll once. What was right at the previous poll and has only just changed still reads as right."""
        reading, poller, quiet = _Reading(self.clock.now()), self._current_poller(), self._quiet_polls
        poll = await self._timed(quiet.poll() if quiet else poller.poll(), reading)
        state = await self._conclude(poll, reading, is_confirmed=False)
        if quiet:
            with self.failures.contained("quiet polls"):
                await quiet.plan_next_poll(poll, state)
        return state

    @property
    def next_poll_by(self) -> float:
        """When an exporter must poll again, whatever its interval."""
        return self._quiet_polls.next_poll_by if self._quiet_polls else math.inf

    async def read_confirmed(self) -> ClusterState:
        """Poll until no doubt is open.

        If time runs out first, the state is not confirmed, and its domains list the doubts. No gate says yes
        to such a state, and no plan is made from it.
        """
        deadline, pause, polls, reading = None, _FIRST_PAUSE, 0, _Reading(self.clock.now())
        while True:
            polls += 1
            poll = await self._timed(self._current_poller().poll(polls), reading)
            now = self.clock.now()
            if deadline is None:
                deadline = now + _TIMEOUT_IN_CONFIRM_AFTERS * self.config.confirm_after
            is_confirmed = not poll.snapshot.doubts
            is_out_of_time = now >= deadline and polls >= _LEAST_POLLS_TO_GIVE_UP
            if is_confirmed or is_out_of_time:
                return await self._conclude(poll, reading, is_confirmed)
            await self.clock.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    @property
    def answering_servers(self) -> set[ServerName]:
        """Those that answered the last poll."""
        return set(self._current_poller().answering_endpoints())

    async def ask_each_server(self, ask: Callable[[str, Endpoint], Awaitable[T]]) -> list[T]:
        return await self._current_poller().ask_each_server(ask)

    async def announcements(self, since: float) -> HeardAnnouncements:
        """Return what runs have announced on the servers that answered the last poll."""
        return await read_announcements(self._current_poller(), since, self.config.timeout, self.clock)

    def time_the_servers(self) -> None:
        """Watch for stalls between the polls, from the next one on."""
        self._prober = Prober(self.config, self.clock, self.failures)

    def reconfigure(self, config: Config) -> None:
        """Connect anew at the next poll. The history stays; with the same targets, all else does too."""
        if config.targets != self.config.targets:
            self._reconciler = Reconciler()
        if self._poller:
            self._replaced.append(self._poller)
            self._for_next_poller = self._poller.remember()
        self.config, self._poller, self._quiet_polls = config, None, None

    def blank(self) -> "Reader":
        """Return one like this, which has read nothing and remembers nothing."""
        reader = Reader(self.config, self.clock, self.connector, self._history and History())
        reader.traffic = self.traffic
        if self._prober:
            reader.time_the_servers()
        return reader

    async def remember(self) -> ReaderMemory:
        """Return what the last poll has left. Encode it before the next one."""
        assert self._history
        assert self._poller
        history = await asyncio.to_thread(self._history.remember)
        return ReaderMemory(
            self._poller.remember(), self._reconciler.remember(), history, self.verifications.remember()
        )

    def resume(self, memory: ReaderMemory) -> None:
        """Before the first poll: go on from the last one of an earlier process."""
        assert self._history
        self._history.resume(memory.history, memory.members, self.clock.now())
        uncovered = memory.members_beyond({target.label for target in self.config.targets})
        self._reconciler.resume(memory.reconciler, uncovered)
        self._for_next_poller = memory.poller
        self.verifications.resume(memory.verifications)

    def use_filters(self, filters: Filters) -> None:
        if filters != self.config.filters:
            self.reconfigure(replace(self.config, filters=filters))

    async def close(self) -> None:
        if self._prober:
            await self._prober.close()
        self.reconfigure(self.config)
        await self._close_replaced()

    def _current_poller(self) -> Poller:
        if self._poller is None:
            self._poller = Poller(
                self.config,
                self.clock,
                self.connector,
                reconciler=self._reconciler,
                traffic=self.traffic,
                failures=self.failures,
                elections=self._history is not None,
            )
            if self._for_next_poller:
                self._poller.resume(self._for_next_poller)
            if self._history and self.config.quiet_polls != "never":
                self._quiet_polls = QuietPolls(self.config, self.clock, self._poller)
        return self._poller

    async def _timed(self, polling: Awaitable[Poll], reading: _Reading) -> Poll:
        began = self.clock.now()
        poll = await polling
        seconds = self.clock.now() - began
        reading.polling_seconds += seconds
        has_waited = poll.errors["timeout"] and seconds >= self.config.timeout
        reading.busy_seconds += seconds - self.config.timeout if has_waited else seconds
        return poll

    async def _conclude(self, poll: Poll, reading: _Reading, is_confirmed: bool) -> ClusterState:
        """Analyse the last poll of a reading, and add it to the history."""
        timing = await self._take_timing(poll.snapshot)
        await self._close_replaced()
        config, now, wall = self.config, self.clock.now(), self.clock.wall()
        snapshot = self._with_verifications(poll.snapshot, wall)
        # In a thread, so that scrapes are served meanwhile.
        kept = () if poll.evidence.has_consumers else self.latest.domains
        domains = await asyncio.to_thread(analyse, snapshot, config.checks, kept)
        summary = None
        if self._history:
            with self.failures.contained("history"):
                summary = await asyncio.to_thread(
                    self._history.update, snapshot, domains, poll.evidence, timing, config, now, wall
                )
                since = self._history.wants_announcements_since
                if since is not None and self.answering_servers:
                    heard = await self.announcements(since)
                    summary = self._history.with_announcements(summary, heard, wall)
                    self.verifications.note_events(summary.events)
        self.latest = ClusterState(
            snapshot,
            domains,
            is_confirmed,
            summary,
            poll.errors,
            poll.problems,
            reading.polling_seconds,
            reading.began,
            reading.busy_seconds,
        )
        return self.latest

    def _with_verifications(self, snapshot: Snapshot, wall: float) -> Snapshot:
        if not (self._history and self.config.verify.enabled):
            return with_damaged_copies(snapshot, self.known_damage)
        own = self.verifications.update(snapshot, self.config, wall)
        return with_damaged_copies(structs.replace(snapshot, verifications=own), own)

    async def _take_timing(self, snapshot: Snapshot) -> Timing | None:
        if self._prober is None:
            return None
        if not self.config.checks.server_stalled.enabled:
            await self._prober.close()
            return None
        self._prober.follow(self._current_poller().probe_paths(snapshot), snapshot, self.config)
        return self._prober.take()

    async def _close_replaced(self) -> None:
        while self._replaced:
            await self._replaced.pop().close()

"""Carries the exporter's memory from one process to the next."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from nats_balance.common.clock import Clock, ResumedClock
from nats_balance.common.text import span, timestamp
from nats_balance.config.schema import Limits
from nats_balance.daemon.changes import NOTHING_ANNOUNCED
from nats_balance.daemon.monitor import Monitor
from nats_balance.model.events import Gap
from nats_balance.state.errors import OtherSystemError
from nats_balance.state.identity import Identity
from nats_balance.state.records import Announced, LastPoll, Memory, to_rows
from nats_balance.state.store import Store
from nats_balance.web.publication import Publication


class StateKeeper:
    """The memory is used from the start, and the first server that answers shows whether it may stay."""

    def __init__(self, folder: Path, limits: Limits, clock: Clock) -> None:
        """Raises RefusedError."""
        self.store, self.clock = Store(folder, clock), clock
        self._memory = self.store.open()
        self._unproven: Identity | None = None
        self._gap = _gap(self._memory.last_poll.wall, clock.wall()) if self._memory else None
        if self._memory and clock.wall() - self._memory.last_poll.wall > limits.state_age:
            self._memory = self.store.rows = None
        if self._memory:
            self.clock = ResumedClock(clock, self._memory.last_poll.now, self._memory.last_poll.wall)

    def resume(self, monitor: Monitor) -> tuple[Announced, Gap | None]:
        """Hand the memory to a new monitor. Returns what had been announced, and the time away."""
        memory = self._memory
        if memory is None:
            return NOTHING_ANNOUNCED, self._gap
        try:
            monitor.resume(memory.reader, memory.announced.findings)
        except (LookupError, ValueError):
            # Each row is sound, so some are missing.
            self.store.discard("damaged")
            self._memory = None
            return NOTHING_ANNOUNCED, None
        self._unproven = Identity.of(memory.reader)
        return memory.announced, self._gap

    def note_new_targets(self) -> None:
        """They may lead to another system, so the next answer must show whose memory this is."""
        self._memory = self.store.reread()
        self._unproven = Identity.of(self._memory.reader) if self._memory else None

    async def poll(self, monitor: Monitor) -> Publication:
        """Raises OtherSystemError."""
        monitor.update_stats(state=self.store.stats)
        monitor.note_failures(self.store.failures.take())
        publication = await monitor.poll()
        if self._unproven is None or self._memory is None:
            return publication
        snapshot = publication.assessment.snapshot
        is_same = await asyncio.to_thread(self._unproven.is_shown_by, snapshot)
        meets_strangers = is_same is False or any(domain.conflict for domain in snapshot.domains)
        if meets_strangers and self._memory.reader.has_addresses and (memory := self.store.reread()):
            # They may be at remembered addresses, and not at the targets.
            self._memory = replace(memory, reader=memory.reader.without_addresses())
            await monitor.start_over()
            monitor.resume(self._memory.reader, memory.announced.findings)
            return await self.poll(monitor)
        if is_same is not None:
            self._memory = self._unproven = None
        if is_same is False:
            self.store.discard("other-system")
            await monitor.start_over()
            raise OtherSystemError
        return publication

    async def save(self, monitor: Monitor, announced: Announced | None) -> None:
        """Begin to write. After a poll that failed there is no `announced`, and only events are written."""
        rows = None
        if announced:
            reader = await monitor.reader.remember()
            if self._memory:
                # Until a server answers, the old targets say whose memory this is.
                reader = replace(reader, poller=self._memory.reader.poller)
            last_poll = LastPoll(self.clock.now(), self.clock.wall())
            rows = await asyncio.to_thread(
                to_rows, Memory(last_poll, reader, announced), self.store.rows or {}
            )
        self.store.save(rows, monitor.config.limits)


def _gap(last_poll: float, start: float) -> Gap:
    began, ended = round(min(last_poll, start), 3), round(start, 3)
    seconds = round(ended - began, 1)
    return Gap(
        time=datetime.fromtimestamp(began, UTC),
        message=f"The exporter was away for {span(seconds)}, until {timestamp(ended)}, and saw nothing.",
        until=datetime.fromtimestamp(ended, UTC),
        seconds=seconds,
    )

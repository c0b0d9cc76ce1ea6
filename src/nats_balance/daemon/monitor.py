"""Turns each reading of the cluster into a publication."""

import asyncio
from collections import Counter
from dataclasses import replace
from typing import Any

from nats_balance.analysis.facts import analyse
from nats_balance.checks.assessment import assess
from nats_balance.checks.model import Finding
from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failed, Failures
from nats_balance.config.schema import Config
from nats_balance.history.recorder import History
from nats_balance.metrics.family import ExporterStats
from nats_balance.model.snapshot import Snapshot
from nats_balance.reader.memory import ReaderMemory
from nats_balance.reader.reader import Reader
from nats_balance.transport.connector import Connector
from nats_balance.web.publication import Publication, publish


class Monitor:
    """Its fields change only on the event loop. A worker thread gets values that nothing else changes."""

    def __init__(self, config: Config, clock: Clock, connector: Connector | None = None) -> None:
        self.reader = Reader(config, clock, connector or Connector(), History())
        self.stats = ExporterStats()
        self.failures = Failures()
        """For the poll loop to take and log."""
        self._clock = clock
        self._listed: list[tuple[str, Finding]] = []

    @property
    def config(self) -> Config:
        return self.reader.config

    def resume(self, memory: ReaderMemory, listed: list[tuple[str, Finding]]) -> None:
        """Before the first poll: go on from an earlier process. If that fails, nothing has changed."""
        reader = self.reader.blank()
        reader.resume(memory)
        self.reader, self._listed = reader, listed

    async def start_over(self) -> None:
        """Forget all that was remembered or read."""
        await self.reader.close()
        self.reader, self._listed = self.reader.blank(), []

    async def poll(self) -> Publication:
        """Read the cluster, run the checks, and render the metrics and the report."""
        reader, began = self.reader, self._clock.now()
        # With no earlier poll to compare with, a single one could not judge any busy stream.
        state = await (reader.read() if reader.latest.snapshot.taken_at else reader.read_confirmed())
        # In a thread, so that scrapes are served meanwhile.
        assessment = await asyncio.to_thread(
            assess,
            state.snapshot,
            state.domains,
            self.config.checks,
            state.history,
            history_failed=state.history is None,
        )
        self.note_failures([*reader.failures.take(), *assessment.failures])
        self.update_stats(
            last_poll=self._clock.wall(),
            duration=self._clock.now() - began,
            errors=self.stats.errors + state.errors,
            requests=reader.traffic.requests,
            received_bytes=reader.traffic.bytes,
        )
        publication = await asyncio.to_thread(
            publish,
            assessment,
            self._listed,
            self.stats,
            (*state.problems, *self.stats.state.problems),
            began,
        )
        self._listed = publication.listed
        self.note_failures(publication.failures)
        return publication

    def show(self, snapshot: Snapshot, *problems: str, saved: bool = False) -> Publication:
        """Publish a snapshot on its own, without history."""
        assessment = assess(snapshot, analyse(snapshot, self.config.checks), self.config.checks)
        polled_at = self._clock.now() - (self._clock.wall() - snapshot.taken_at)
        publication = publish(assessment, self._listed, self.stats, problems, polled_at, saved)
        self.note_failures([*assessment.failures, *publication.failures])
        return publication

    def note_failures(self, failures: list[Failed]) -> None:
        for part, error in failures:
            self.failures.note(part, error)
        self.update_stats(failed_parts=self.stats.failed_parts + Counter(part for part, _ in failures))

    def update_stats(self, **changes: Any) -> None:
        self.stats = replace(self.stats, **changes)

    async def close(self) -> None:
        await self.reader.close()

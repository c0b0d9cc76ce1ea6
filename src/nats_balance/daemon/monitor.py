"""Turns each poll into a publication, and carries history from one to the next."""

import asyncio
from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec

from nats_balance.analysis.facts import analyse
from nats_balance.checks.assessment import Assessment, assess
from nats_balance.checks.model import Finding
from nats_balance.collect.poller import Poll, Poller
from nats_balance.collect.prober import Prober
from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failed, Failures
from nats_balance.config.schema import Config
from nats_balance.history.recorder import History
from nats_balance.metrics.family import ExporterStats
from nats_balance.model.snapshot import Snapshot
from nats_balance.planner.by_load import moves_needed
from nats_balance.web.publication import Publication, publish


class Monitor:
    """Its own fields change only on the event loop. A worker thread gets values, and the history."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self.config = config
        self.stats = ExporterStats()
        self._clock = clock
        self._poller: Poller | None = None
        self._replaced: list[Poller] = []
        """After a reload, the servers are timed through the old poller until the new one has found them."""
        self._prober: Prober | None = None
        self._history = History(moves_needed)
        self.failures = Failures()
        """For the poll loop to take and log."""
        self._listed: list[tuple[str, Finding]] = []

    def time_the_servers(self) -> None:
        """From the next poll on, and between polls."""
        self._prober = Prober(self.config, self._clock)

    async def poll(self) -> Publication:
        began = self._clock.now()
        if self._poller is None:
            self._poller = Poller(self.config, self._clock, elections=True)
            # With no earlier poll to compare with, a single one could not judge any busy stream.
            poll = await self._poller.poll_until_sure()
        else:
            poll = await self._poller.poll()
        if self._prober and self.config.checks.server_stalled.enabled:
            self._prober.follow(self._poller.ways(poll.snapshot), poll.snapshot, self.config)
            poll = replace(poll, evidence=msgspec.structs.replace(poll.evidence, timing=self._prober.take()))
            self.note_failures(self._prober.failures.take())
        elif self._prober:
            await self._prober.close()
        await self._close_replaced()
        # In a thread, so that scrapes are served meanwhile.
        assessment = await asyncio.to_thread(
            judge, poll, self._history, self.config, self._clock.now(), self._clock.wall()
        )
        self.note_failures([*self._poller.failures.take(), *assessment.failures])
        self.update_stats(
            last_poll=self._clock.wall(),
            duration=self._clock.now() - began,
            errors=self.stats.errors + poll.errors,
            requests=self._poller.traffic.requests,
            received_bytes=self._poller.traffic.bytes,
        )
        publication = await asyncio.to_thread(
            publish, assessment, self._listed, self.stats, poll.problems, began
        )
        self._listed = publication.listed
        self.note_failures(publication.failures)
        return publication

    def show(self, snapshot: Snapshot, *problems: str, saved: bool = False) -> Publication:
        """A snapshot on its own, without history."""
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

    async def reconfigure(self, config: Config) -> None:
        """Counters and history stay."""
        old, same_targets = self._poller, config.targets == self.config.targets
        self.config = config
        if old:
            self._replaced.append(old)
            reconciler = old.reconciler if same_targets else None
            self._poller = Poller(
                config, self._clock, elections=True, traffic=old.traffic, reconciler=reconciler
            )

    async def close(self) -> None:
        if self._prober:
            await self._prober.close()
        await self._close_replaced()
        if self._poller:
            await self._poller.close()

    async def _close_replaced(self) -> None:
        while self._replaced:
            await self._replaced.pop().close()


def judge(poll: Poll, history: History, config: Config, now: float, wall: float) -> Assessment:
    domains = analyse(poll.snapshot, config.checks)
    try:
        summary = history.update(poll.snapshot, domains, poll.evidence, config, now, wall)
    except Exception as error:
        assessment = assess(poll.snapshot, domains, config.checks, history_failed=True)
        return replace(assessment, failures=[*assessment.failures, Failed("history", error)])
    return assess(poll.snapshot, domains, config.checks, summary)

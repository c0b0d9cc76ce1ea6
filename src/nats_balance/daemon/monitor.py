"""Turns each poll into a publication, and carries history from one to the next."""

import asyncio
import time
from collections.abc import Callable, Sequence

from nats_balance.analysis.facts import analyse
from nats_balance.checks.assessment import Assessment, assess
from nats_balance.checks.model import Finding
from nats_balance.config.schema import Config
from nats_balance.history.past import History
from nats_balance.metrics.family import ExporterStats, Scene
from nats_balance.metrics.verdicts import list_findings
from nats_balance.report.build import build_report
from nats_balance.snapshot import Snapshot
from nats_balance.sources.poller import Poll, Poller
from nats_balance.web.publication import Publication, publish


class Monitor:
    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self.config = config
        self.stats = ExporterStats()
        self._clock = clock
        self._poller: Poller | None = None
        self._history = History()
        self._listed: list[tuple[str, Finding]] = []

    async def poll(self) -> Publication:
        began = self._clock()
        self._poller = poller = self._poller or Poller(self.config, elections=True)
        poll = await poller.poll()
        self.stats.requests, self.stats.received_bytes = poller.traffic.requests, poller.traffic.bytes
        # In a thread, so that scrapes are served meanwhile.
        return await asyncio.to_thread(self.digest, poll, began)

    def digest(self, poll: Poll, began: float) -> Publication:
        domains = analyse(poll.snapshot, self.config.checks)
        past = self._history.update(domains, poll.evidence, self.config, self._clock())
        assessment = assess(poll.snapshot, domains, self.config.checks, past)
        self.stats.errors.update(poll.errors)
        self.stats.last_poll, self.stats.duration = time.time(), self._clock() - began
        return self._publish(assessment, poll.notices, began)

    def show(self, snapshot: Snapshot, *notices: str) -> Publication:
        """A snapshot on its own, without history."""
        assessment = assess(snapshot, analyse(snapshot, self.config.checks), self.config.checks)
        return self._publish(assessment, notices, self._clock() - (time.time() - snapshot.taken_at))

    async def reconfigure(self, config: Config) -> None:
        """Counters and history stay."""
        old, same_targets = self._poller, config.targets == self.config.targets
        self.config = config
        if old:
            await old.close()
            self._poller = Poller(
                config, elections=True, traffic=old.traffic, roster=old.roster if same_targets else None
            )

    async def close(self) -> None:
        if self._poller:
            await self._poller.close()

    def _publish(self, assessment: Assessment, notices: Sequence[str], polled_at: float) -> Publication:
        self._listed = list_findings(assessment, self._listed)
        return publish(
            Scene(assessment, self._listed, self.stats), build_report(assessment, notices), polled_at
        )

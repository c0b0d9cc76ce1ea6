"""The poll loop. It holds the only state that the web side reads."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failed
from nats_balance.common.text import without_credentials
from nats_balance.config.schema import Config
from nats_balance.config.values import ConfigError
from nats_balance.daemon.journal import Journal
from nats_balance.daemon.logs import Logger, log_events, make_logger
from nats_balance.daemon.monitor import Monitor
from nats_balance.metrics.family import VerifyStats
from nats_balance.model.snapshot import Snapshot
from nats_balance.report.timeline import TimelineView
from nats_balance.state.errors import OtherSystemError
from nats_balance.transport.connector import Connector
from nats_balance.web.publication import Publication

# These are imported only where they are used, because SQLite and the NATS client take 5 MiB.
if TYPE_CHECKING:
    from nats_balance.daemon.state_keeper import StateKeeper
    from nats_balance.daemon.verifier import Verifier

_JITTER = 0.05
_NOTHING = Snapshot(taken_at=0)
_NEED_A_RESTART = ("listen", "web_config_file", "state_dir")


class PollLoop:
    def __init__(
        self,
        config: Config,
        reload: Callable[[], Config],
        clock: Clock,
        saved: Snapshot | None = None,
        connector: Connector | None = None,
    ) -> None:
        """With `saved`, that one poll is served and no server is read. Raises RefusedError."""
        self._keeper: StateKeeper | None = None
        if config.state_dir and not saved:
            from nats_balance.daemon import state_keeper

            self._keeper = state_keeper.StateKeeper(config.state_dir, config.limits, clock)
            clock = self._keeper.clock
        self.monitor = Monitor(config, clock, connector)
        self.log: Logger = make_logger(config)
        self.ready = False
        self._journal = self._open_journal(clock)
        self.clock = clock
        self._reload, self._saved = reload, saved
        self._publication = self.monitor.show(_NOTHING)
        self._published_at = clock.now()
        self._reload_wanted = asyncio.Event()
        self._verifier: Verifier | None = None

    def _open_journal(self, clock: Clock) -> Journal:
        journal, gap = Journal(clock, None), None
        if self._keeper:
            announced, gap = self._keeper.resume(self.monitor)
            journal = Journal(clock, self._keeper.store, announced)
        journal.note_start(gap)
        if gap:
            log_events([gap], self.log)
        return journal

    @property
    def alive(self) -> bool:
        config = self.monitor.config
        # Finding, reading and asking for terms can each take a timeout, and servers may queue.
        return self.clock.now() - self._published_at < 2 * config.interval + 10 * config.timeout + 30

    @property
    def publication(self) -> Publication:
        if not self.alive and self._publication.report.taken_at:
            self._publication = self.monitor.show(
                _NOTHING, "The poll loop is stuck, so the last values are withheld."
            )
        return self._publication

    def request_reload(self) -> None:
        self._reload_wanted.set()

    async def run(self) -> None:
        if not self._saved:
            self.monitor.reader.time_the_servers()
        try:
            while True:
                began = self.clock.now()
                await self.poll()
                # Jitter keeps instances of the exporter from hitting the servers together.
                due = began + self.monitor.config.interval * random.uniform(1 - _JITTER, 1 + _JITTER)
                due = min(due, self.monitor.reader.next_poll_by)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(
                        max(due - self.clock.now(), self.monitor.config.interval * _JITTER)
                    ):
                        await self._reload_wanted.wait()
                if self._reload_wanted.is_set():
                    self._reload_wanted.clear()
                    await self._reconfigure()
        finally:
            await self.close()

    async def poll(self) -> None:
        monitor = self.monitor
        if self._verifier:
            monitor.update_stats(verify=self._verifier.stats)
        try:
            if self._saved:
                monitor.update_stats(last_poll=self._saved.taken_at)
                publication = monitor.show(
                    self._saved, "This is a saved snapshot, not live data.", saved=True
                )
            else:
                publication = await self._poll_servers()
        except Exception as error:
            # A bug of ours must read as "unknown", not as the last poll's values.
            monitor.note_failures([Failed("poll", error)])
            monitor.update_stats(errors=monitor.stats.errors + Counter(internal=1))
            publication = monitor.show(_NOTHING, "The last poll failed inside the exporter; see its log.")
        try:
            self._journal.note_poll(self._publication, publication, monitor.stats.state.problems, self.log)
        except Exception as error:
            monitor.note_failures([Failed("timeline", error)])
        self._log_failures()
        self.log.debug("polled", seconds=monitor.stats.duration, status=publication.report.status)
        self._publication, self._published_at, self.ready = publication, self.clock.now(), True
        await self._save(publication)
        if not self._saved:
            await self._keep_verifying()

    async def _keep_verifying(self) -> None:
        """Start, stop or replace the verifier, as the config and the reader require."""
        reader, read_bytes = self.monitor.reader, self.monitor.stats.verify.read_bytes or 0
        if self._verifier and not self._verifier.serves(reader):
            await self._verifier.close()
            self._verifier = None
        if self._verifier is None and reader.config.verify.enabled:
            from nats_balance.daemon.verifier import Verifier

            self._verifier = Verifier(reader, self.log, self.note_failure, read_bytes)
        self.monitor.update_stats(verify=self._verifier.stats if self._verifier else VerifyStats())
        if self._verifier:
            self._verifier.note_poll()

    async def _poll_servers(self) -> Publication:
        if self._keeper is None:
            return await self.monitor.poll()
        try:
            return await self._keeper.poll(self.monitor)
        except OtherSystemError:
            self._journal = Journal(self.clock, self._keeper.store)
            self._journal.note_start(None)
            message = "The state folder held the memory of another NATS system. That file is set aside."
            self._journal.note("state", message, self.log)
            self._publication = self.monitor.show(_NOTHING)
            return await self._keeper.poll(self.monitor)

    async def _save(self, publication: Publication) -> None:
        if self._keeper:
            try:
                has_history = publication.assessment.history is not None
                await self._keeper.save(self.monitor, self._journal.announced if has_history else None)
            except Exception as error:
                self._keeper.store.note_bug(error)

    async def until_saved(self) -> None:
        if self._keeper:
            await self._keeper.store.until_saved()

    async def close(self) -> None:
        if self._verifier:
            await self._verifier.close()
        await self.monitor.close()
        if self._keeper:
            await self._keeper.store.close(self.monitor.config.limits)

    def timeline(self) -> TimelineView:
        return self._journal.view(self.monitor.config.limits)

    def note_web_config(self, is_current: bool) -> None:
        self.monitor.update_stats(web_config_is_current=is_current)

    def note_failure(self, part: str, error: Exception) -> None:
        self.monitor.note_failures([Failed(part, error)])
        self._log_failures()

    def _log_failures(self) -> None:
        for part, error in self.monitor.failures.take():
            self.log.error("internal error", part=part, exc_info=error)

    async def _reconfigure(self) -> None:
        try:
            config = self._reload()
        except ConfigError as error:
            self.monitor.update_stats(config_is_current=False)
            self.log.error(
                "the new config is bad, so the old one stays", cause=without_credentials(str(error))
            )
            return
        except Exception as error:
            self.monitor.update_stats(config_is_current=False)
            self.note_failure("reload", error)
            return
        self.log = make_logger(config)
        for key in _NEED_A_RESTART:
            if getattr(config, key) != getattr(self.monitor.config, key):
                self.log.warning("this setting changes only with a restart", setting=key)
        if self._keeper and config.targets != self.monitor.config.targets:
            self._keeper.note_new_targets()
        self.monitor.reader.reconfigure(config)
        self.monitor.update_stats(config_is_current=True)
        self._journal.note("config reloaded", "The config was reloaded.", self.log)

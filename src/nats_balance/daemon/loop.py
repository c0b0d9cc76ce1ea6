"""The poll loop. It holds the only state that the web side reads."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable

from nats_balance.changes import log_changes
from nats_balance.config.schema import Config
from nats_balance.config.values import ConfigError
from nats_balance.daemon.monitor import Monitor
from nats_balance.logs import Logger, make_logger
from nats_balance.snapshot import Snapshot
from nats_balance.web.publication import Publication

_JITTER = 0.05
_NOTHING = Snapshot(taken_at=0)
_NEED_A_RESTART = ("listen", "web_config_file")


class PollLoop:
    def __init__(
        self,
        config: Config,
        reload: Callable[[], Config],
        saved: Snapshot | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """With `saved`, that one poll is served and no server is read."""
        self.monitor = Monitor(config, clock)
        self.log: Logger = make_logger(config)
        self.ready = False
        self._reload, self._saved, self._clock = reload, saved, clock
        self._publication = self.monitor.show(_NOTHING)
        self._published_at = clock()
        self._reload_wanted = asyncio.Event()

    @property
    def alive(self) -> bool:
        config = self.monitor.config
        # Finding, reading and asking for terms can each take a timeout, and servers may queue.
        return self._clock() - self._published_at < 2 * config.interval + 10 * config.timeout + 30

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
        try:
            while True:
                began = self._clock()
                await self.poll()
                # Jitter keeps copies of the exporter from hitting the servers together.
                due = began + self.monitor.config.interval * random.uniform(1 - _JITTER, 1 + _JITTER)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(
                        max(due - self._clock(), self.monitor.config.interval * _JITTER)
                    ):
                        await self._reload_wanted.wait()
                if self._reload_wanted.is_set():
                    self._reload_wanted.clear()
                    await self._reconfigure()
        finally:
            await self.monitor.close()

    async def poll(self) -> None:
        monitor = self.monitor
        try:
            if self._saved:
                monitor.stats.last_poll = self._saved.taken_at
                publication = monitor.show(self._saved, "This is a saved snapshot, not live data.")
            else:
                publication = await monitor.poll()
        except Exception:
            # A bug of ours must read as "unknown", not as the last poll's values.
            self.log.exception("the poll failed")
            monitor.stats.errors["internal"] += 1
            publication = monitor.show(_NOTHING, "The last poll failed inside the exporter; see its log.")
        log_changes(self._publication.report, publication.report, self.log)
        self.log.debug("polled", seconds=monitor.stats.duration, status=publication.report.status)
        self._publication, self._published_at, self.ready = publication, self._clock(), True

    async def _reconfigure(self) -> None:
        try:
            config = self._reload()
        except ConfigError as error:
            self.monitor.stats.config_is_current = False
            self.log.error("the new config is bad, so the old one stays", cause=str(error))
            return
        self.log = make_logger(config)
        for key in _NEED_A_RESTART:
            if getattr(config, key) != getattr(self.monitor.config, key):
                self.log.warning("this setting changes only with a restart", setting=key)
        await self.monitor.reconfigure(config)
        self.monitor.stats.config_is_current = True
        self.log.info("config reloaded")

"""Verifies the streams in turn, beside the polls."""

import asyncio
import contextlib
from collections.abc import Callable

from nats_balance.analysis.outage import groups_in
from nats_balance.analysis.readiness import why_unhealthy
from nats_balance.daemon.logs import Logger
from nats_balance.metrics.family import VerifyStats
from nats_balance.model.snapshot import Asset
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.lock import FOR_VERIFYING, Lock, LockHeldError, NoLockError
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client
from nats_balance.verify.copy import UnverifiableError
from nats_balance.verify.logins import Logins
from nats_balance.verify.pace import Pace
from nats_balance.verify.result import unverified
from nats_balance.verify.stream import Surroundings, verify_stream

_REST_BETWEEN_STREAMS = 1
"""Each stream costs the meta group about a dozen entries, however small it is."""


class Verifier:
    """For one reader, and the config that it has at the start."""

    def __init__(
        self, reader: Reader, log: Logger, on_bug: Callable[[str, Exception], None], read_bytes: int
    ) -> None:
        self.reader, self.config = reader, reader.config
        self._log, self._on_bug, self._clock = log, on_bug, reader.clock
        self._pace = Pace(self.config.verify.rate, self._clock, self._until_it_may_read)
        self._pace.read_bytes = read_bytes
        self._polled, self._waiting = asyncio.Event(), asyncio.Lock()
        self._why_unwell = self._why_paused = self._account = ""
        self._lock_holder: nats_client.Connection | None = None
        self._task = asyncio.create_task(self._run())

    @property
    def stats(self) -> VerifyStats:
        return VerifyStats(self._pace.read_bytes, self._why_paused)

    def serves(self, reader: Reader) -> bool:
        """Whether it can go on with that reader, and the config that it has now."""
        old, new = self.config, reader.config
        return reader is self.reader and (old.verify, old.accounts) == (new.verify, new.accounts)

    def note_poll(self) -> None:
        self._why_unwell = _why_unwell(self.reader.latest)
        self._polled.set()
        self._polled = asyncio.Event()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._release_lock()

    async def _run(self) -> None:
        while True:
            try:
                async with Logins(self.reader) as logins:
                    while asset := self.reader.verifications.next_due(self.config.verify, self._clock.wall()):
                        await self._take_turn(asset, logins)
                        await self._clock.sleep(_REST_BETWEEN_STREAMS)
            except Exception as error:
                self._on_bug("verify", error)
            await self._release_lock()
            await self._polled.wait()

    async def _take_turn(self, asset: Asset, logins: Logins) -> None:
        self._account = asset.account
        # It is tried again before the first batch, where a failure becomes the stream's result.
        with contextlib.suppress(UnverifiableError):
            await self._until_it_may_read()
        state = self.reader.latest
        if (stream := state.group(asset)) is None:
            return
        around = Surroundings(self._clock, self._pace, self.config.confirm_after, self._next_state)
        try:
            result = await verify_stream(stream, state, logins, around)
        except Exception as error:
            # Or this stream would stay first in the queue.
            self._on_bug("verify", error)
            result = unverified(stream, "reading it failed inside nats-balance; see the log")
        self.reader.verifications.note(stream, result, self._clock.wall())
        report = self._log.warning if result.status == "damaged" else self._log.debug
        report(
            "verified", account=asset.account, stream=asset.stream, status=result.status, reason=result.reason
        )

    async def _next_state(self) -> ClusterState:
        asked_at = self._clock.now()
        while self.reader.latest.began < asked_at:
            await self._polled.wait()
        return self.reader.latest

    async def _until_it_may_read(self) -> None:
        """Raises UnverifiableError if the account's login cannot take the lock."""
        async with self._waiting:
            try:
                while reason := self._why_not_now() or await self._take_lock():
                    if reason != self._why_paused:
                        self._log.info("verification pauses", reason=reason)
                    self._why_paused = reason
                    await self._release_lock()
                    await self._polled.wait()
            finally:
                self._why_paused = ""

    def _why_not_now(self) -> str:
        window = self.config.verify.window
        if window and not window.is_open(self._clock.wall()):
            return f"it is outside verify.window, {window} UTC"
        return self._why_unwell

    async def _take_lock(self) -> str:
        """Return why it must wait for the lock."""
        if self._lock_holder and self._lock_holder.is_connected:
            return ""
        await self._release_lock()
        lock, login = Lock(self.reader, FOR_VERIFYING), self.config.accounts[self._account]
        try:
            self._lock_holder = await self.reader.connector.connect(login, self.config.timeout)
            await lock.claim(self._lock_holder)
            await lock.require_no_other_run()
        except LockHeldError:
            return "another exporter may be reading"
        except (ReadError, NoLockError) as error:
            await self._release_lock()
            raise UnverifiableError(f"the lock that keeps exporters apart cannot be taken: {error}") from None
        return ""

    async def _release_lock(self) -> None:
        client, self._lock_holder = self._lock_holder, None
        if client:
            await nats_client.close(client)


def _why_unwell(state: ClusterState) -> str:
    """A damaged copy is no reason to pause, because only another reading can clear it."""
    if not any(domain.answering for domain in state.domains):
        return "no server answers"
    with_damage = groups_in(
        cohort
        for domain in state.domains
        for cohort in domain.cohorts
        if any(fault.kind in ("diverged", "surplus") for fault in cohort.sample.faults)
    )
    return why_unhealthy(state.domains, {group.asset.parent for group in with_damage})

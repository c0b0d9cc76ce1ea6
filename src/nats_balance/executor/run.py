"""One run of an operation. It holds the lock, and announces each change before it is made."""

from dataclasses import replace
from itertools import takewhile
from typing import Self

from nats_balance.config.access import AccountLogin
from nats_balance.config.accounts import system_logins
from nats_balance.executor.events import Emit, Notice
from nats_balance.executor.tasks import StopError
from nats_balance.model.announcement import Announcement
from nats_balance.model.snapshot import Asset
from nats_balance.reader.lock import FOR_CHANGES, Lock, LockHeldError, NoLockError, is_alive
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client


class Run:
    """Entering its block raises LockHeldError while another run is under way. The reader must have polled."""

    def __init__(self, reader: Reader, command: str, emit: Emit) -> None:
        self._reader, self._command, self._emit = reader, command, emit
        self._lock = Lock(reader, FOR_CHANGES)
        self._id = self._lock.run
        self._login: AccountLogin | None = None
        self._client: nats_client.Connection | None = None
        self._holds_lock = self._has_begun = self._has_failed_to_announce = False
        self._why_no_lock = "it has no login"

    async def __aenter__(self) -> Self:
        try:
            await self._claim_lock()
            await self._lock.require_no_other_run()
        except BaseException:
            await self._disconnect()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    async def before_change(self, step_down: Asset | None = None) -> None:
        """Call it right before each request that changes the cluster. Raises StopError without the lock."""
        try:
            await self._lock.look_at_new_servers()
        except LockHeldError as error:
            raise StopError(str(error)) from None
        if not self._has_begun:
            self._has_begun = True
            if why := self._lock.why_partial if self._holds_lock else self._why_no_lock:
                self._emit(Notice(f"Going on without the lock, so start no other run meanwhile: {why}."))
            await self._announce(Announcement(self._id, self._command, "first change"))
        if step_down:
            await self._announce(Announcement(self._id, self._command, "step-down", step_down))
        if self._holds_lock and self._client and not await is_alive(self._client, self._reader):
            raise StopError("the lock was lost with its connection, so another run may have begun")

    async def _claim_lock(self) -> None:
        """Try each login. Without the lock, stay connected all the same, which announces the run's end."""
        clock, reasons = self._reader.clock, []
        deadline = clock.now() + self._reader.config.timeout
        for login in takewhile(lambda _: clock.now() < deadline, self._logins()):
            try:
                client = await self._connect(login, Announcement(self._id, self._command, "run"))
            except ReadError as error:
                reasons.append(str(error))
                continue
            await self._disconnect()
            self._login, self._client = login, client
            try:
                await self._lock.claim(client)
            except NoLockError as error:
                reasons.append(str(error))
                if self._lock.why_partial:
                    break
            else:
                self._holds_lock = True
                return
        self._why_no_lock = self._lock.why_partial or next(iter(reasons), self._why_no_lock)

    def _logins(self) -> list[AccountLogin]:
        config, domains = self._reader.config, self._reader.latest.snapshot.domains
        system = [login for domain in domains for login in system_logins(config, domain.system_account)]
        return list(
            dict.fromkeys(replace(own, api_prefix=None) for own in [*system, *config.accounts.values()])
        )

    async def _announce(self, announcement: Announcement) -> None:
        if self._login is None:
            return
        try:
            await nats_client.close(await self._connect(self._login, announcement))
        except ReadError as error:
            if not self._has_failed_to_announce:
                self._emit(Notice(f"This run cannot announce itself, so its elections may warn: {error}."))
            self._has_failed_to_announce = True

    async def _connect(self, login: AccountLogin, announcement: Announcement) -> nats_client.Connection:
        return await self._reader.connector.connect(login, self._reader.config.timeout, announcement.name)

    async def _disconnect(self) -> None:
        if self._client:
            await nats_client.close(self._client)

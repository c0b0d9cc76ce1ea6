"""One run of an operation. It holds the lock, and announces each change before it is made."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, takewhile
from typing import NamedTuple, Self

from msgspec import structs

from nats_balance.config.access import AccountLogin
from nats_balance.config.accounts import system_logins
from nats_balance.config.values import Address
from nats_balance.executor.events import Emit, Notice
from nats_balance.executor.tasks import StopError
from nats_balance.model.announcement import Announcement, RollProgress
from nats_balance.model.snapshot import Asset, Server
from nats_balance.reader.lock import FOR_CHANGES, Lock, LockHeldError, NoLockError, is_alive
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client

_TRIES_PER_URL = 3
"""Behind a load balancer, each may lead to another server."""


class _Entrance(NamedTuple):
    login: AccountLogin
    via: Address | None = None
    """A server that another has advertised."""


class Run:
    """Entering its block raises LockHeldError while another run is under way. The reader must have polled."""

    def __init__(self, reader: Reader, command: str, emit: Emit) -> None:
        self._reader, self._emit = reader, emit
        self._lock = Lock(reader, FOR_CHANGES)
        self._identity = Announcement(self._lock.run, command, "run")
        self._numbers = count(1)
        self._entrance: _Entrance | None = None
        self._client: nats_client.Connection | None = None
        self._connections = contextlib.AsyncExitStack()
        self._holds_lock = self._has_begun = self._has_failed_to_announce = False
        self._why_no_lock = "it has no login"

    async def __aenter__(self) -> Self:
        try:
            await self._claim_lock()
            await self._lock.require_no_other_run()
        except BaseException:
            await self._connections.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.aclose()

    @property
    def can_announce(self) -> bool:
        return self._entrance is not None and not self._has_failed_to_announce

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
            await self._announce(structs.replace(self._identity, what="first change"))
        if step_down:
            await self._announce(structs.replace(self._identity, what="step-down", group=step_down))
        if self._holds_lock and not await self._is_connected():
            raise StopError("the lock was lost with its connection, so another run may have begun")

    async def announce_progress(self, progress: RollProgress, *, everywhere: bool = True) -> None:
        """Each server forgets it at a restart, so tell all of them unless that would hold up a restart."""
        announcement = structs.replace(self._identity, what="restart", progress=progress)
        await self._announce(announcement)

        async def try_at(entrance: _Entrance) -> None:
            with contextlib.suppress(ReadError):
                await nats_client.close(await self._connect(entrance, announcement))

        if everywhere and self._client:
            await asyncio.gather(*map(try_at, set(self._other_entrances(self._client))))

    async def leave(self, server: Server) -> bool:
        """Move the lock and the announcements off a server that is about to stop. False if they stay."""
        if self._client is None or self._client.server_id != server.id:
            return True
        clock = self._reader.clock
        deadline = clock.now() + 3 * self._reader.config.timeout
        for entrance in takewhile(lambda _: clock.now() < deadline, self._other_entrances(self._client)):
            identity = structs.replace(self._identity, connection=next(self._numbers))
            with contextlib.suppress(ReadError, NoLockError):
                async with contextlib.AsyncExitStack() as trial:
                    client = await self._connect(entrance, identity)
                    trial.push_async_callback(nats_client.close, client)
                    if client.server_id == server.id:
                        continue
                    if self._holds_lock:
                        await self._lock.claim(client)
                    # The old connection stays open, so that the lock has no gap.
                    self._connections.push_async_exit(trial.pop_all())
                    self._entrance, self._client, self._identity = entrance, client, identity
                    return True
        return False

    async def reconnect(self) -> None:
        """Take the lock again, if its server has been away. Raises StopError if another run has it."""
        if await self._is_connected():
            return
        held, self._holds_lock = self._holds_lock, False
        self._identity = structs.replace(self._identity, connection=next(self._numbers))
        await self._claim_lock()
        if held and not self._holds_lock:
            raise StopError(f"the lock was lost, and cannot be taken again: {self._why_no_lock}")
        try:
            await self._lock.require_no_other_run()
        except LockHeldError as error:
            raise StopError(str(error)) from None

    async def _is_connected(self) -> bool:
        return self._client is not None and await is_alive(self._client, self._reader)

    async def _claim_lock(self) -> None:
        """Try each login. Without the lock, stay connected all the same, which announces the run's end."""
        clock, reasons = self._reader.clock, []
        deadline = clock.now() + self._reader.config.timeout
        for login in takewhile(lambda _: clock.now() < deadline, self._logins()):
            try:
                client = await self._connect(_Entrance(login), self._identity)
            except ReadError as error:
                reasons.append(str(error))
                continue
            await self._connections.aclose()
            self._connections.push_async_callback(nats_client.close, client)
            self._entrance, self._client = _Entrance(login), client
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

    def _other_entrances(self, client: nats_client.Connection) -> Iterator[_Entrance]:
        assert self._entrance
        given = [
            _Entrance(replace(login, url=url, fallback_urls=()))
            for login in self._logins()
            for url in login.urls
        ]
        yield from given
        yield from (_Entrance(self._entrance.login, address) for address in client.other_servers)
        yield from given * (_TRIES_PER_URL - 1)

    async def _announce(self, announcement: Announcement) -> None:
        if self._entrance is None:
            return
        try:
            await nats_client.close(await self._connect(self._entrance, announcement))
        except ReadError as error:
            if not self._has_failed_to_announce:
                effect = "so the exporter may take its step-downs for an election storm"
                self._emit(Notice(f"This run cannot announce itself, {effect}: {error}."))
            self._has_failed_to_announce = True

    async def _connect(self, entrance: _Entrance, announcement: Announcement) -> nats_client.Connection:
        timeout = self._reader.config.timeout
        return await self._reader.connector.connect(entrance.login, timeout, announcement.name, entrance.via)

"""Corrects the tags of servers that are read over HTTP. Before 2.12, /varz keeps the old ones at a reload."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from nats_balance.common.clock import Clock
from nats_balance.config.access import AccountLogin
from nats_balance.config.accounts import system_logins
from nats_balance.config.schema import Config
from nats_balance.reconcile.server_view import ServerView
from nats_balance.reconcile.settings import zone_of
from nats_balance.transport import pages, wire
from nats_balance.transport.connector import Connector
from nats_balance.transport.errors import ReadError

_SHOWS_NEW_TAGS = (2, 12)
_PAUSE_SECONDS = 60
_LONGEST_WAIT = 2

Reload = tuple[str, datetime | None]
"""The server's id, and the time."""


class _VarzReply(msgspec.Struct):
    data: wire.Varz


class TagReader:
    def __init__(self, config: Config, clock: Clock, connector: Connector) -> None:
        self._config, self._clock, self._connector = config, clock, connector
        self._tags: dict[Reload, tuple[str, ...]] = {}
        self._failed_at: dict[AccountLogin, float] = {}

    async def correct(self, views: Iterable[ServerView]) -> None:
        """Ask the system account once for each reload, and mark the servers for which that fails."""
        reloaded = {
            (view.server.id, view.reloaded_at): view
            for view in views
            if view.reloaded_at and view.server.release < _SHOWS_NEW_TAGS
        }
        self._tags = {reload: tags for reload, tags in self._tags.items() if reload in reloaded}
        for reload, view in reloaded.items():
            if reload not in self._tags:
                await self._read(reload, view.system_account or pages.DEFAULT_SYSTEM_ACCOUNT)
            if (tags := self._tags.get(reload)) is None:
                view.server = replace(view.server, tags_may_be_stale=True)
            else:
                view.server = replace(view.server, tags=tags, zone=zone_of(tags, view.server.unique_tag))

    async def _read(self, reload: Reload, system_account: str) -> None:
        for login in system_logins(self._config, system_account):
            if login in self._failed_at and self._clock.now() - self._failed_at[login] < _PAUSE_SECONDS:
                continue
            try:
                self._tags[reload] = await self._ask(login, reload[0])
                return
            except ReadError:
                self._failed_at[login] = self._clock.now()

    async def _ask(self, login: AccountLogin, server_id: str) -> tuple[str, ...]:
        # The NATS client is slow to import, and most commands need none.
        from nats_balance.transport.system import nats_client

        timeout = min(self._config.timeout, _LONGEST_WAIT)
        client = await self._connector.connect(login, timeout)
        try:
            reply = await client.ask(f"$SYS.REQ.SERVER.{server_id}.VARZ", b"", timeout)
        finally:
            await nats_client.close(client)
        return tuple(wire.decode(reply, _VarzReply, "VARZ").data.tags or ())

"""Reads accounts' tiered limits, which only their JWTs show. One server is asked for each account."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nats_balance.collect.endpoint_poller import EndpointPoller
from nats_balance.collect.side_pages import why_unread
from nats_balance.collect.terms import Account
from nats_balance.common.clock import Clock
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Storage, Unread
from nats_balance.reconcile.server_view import ServerView, Tiers
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within

_PAGE = pages.ACCOUNT_CLAIMS
_ACCOUNT_KEY = re.compile(r"A[A-Z2-7]{55}")
_PAUSE_SECONDS = 60
_TOO_OLD = Unread("before NATS 2.10, a server does not show the limits of an account", refused=True)


class _Known(NamedTuple):
    tiers: Tiers
    read_at: float


class TierReader:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._known: dict[Account, _Known] = {}
        self._unread: Unread | None = None
        self._paused_until = -math.inf

    async def add_to_views(self, pollers: Sequence[EndpointPoller]) -> None:
        readers = [(poller.endpoint, poller.view) for poller in pollers if poller.view]
        wanted = {
            (view.server.domain, account): endpoint
            for endpoint, view in readers
            for account in self._without_limits(view)
            if _ACCOUNT_KEY.fullmatch(account)
        }
        self._known = {account: known for account, known in self._known.items() if account in wanted}
        if self._clock.now() >= self._paused_until:
            try:
                await within(self._config.timeout, self._read(wanted))
                self._unread = None
            except ReadError as error:
                self._unread = why_unread(error, _PAGE)
                self._paused_until = self._clock.now() + _PAUSE_SECONDS
        for _, view in readers:
            self._fill(view)

    def _without_limits(self, view: ServerView) -> list[str]:
        return [
            account
            for account, use in view.accounts.items()
            if use.limits is None and self._config.filters.admits_account(account)
        ]

    async def _read(self, wanted: dict[Account, Endpoint]) -> None:
        def read_at(account: Account) -> float:
            return self._known[account].read_at if account in self._known else -math.inf

        for account in sorted(wanted, key=read_at):
            if self._clock.now() - read_at(account) >= _PAGE.every:
                reply = await read_page(wanted[account], _PAGE.of_account(account[1]))
                self._known[account] = _Known(_tiers_in(reply), self._clock.now())

    def _fill(self, view: ServerView) -> None:
        unread = None
        for account in self._without_limits(view):
            known = self._known.get((view.server.domain, account))
            if known and known.tiers:
                view.tiers[account] = known.tiers
            elif known or not _ACCOUNT_KEY.fullmatch(account):
                unread = _TOO_OLD if view.server.release < (2, 10) else unread
            else:
                unread = self._unread or Unread("it is still to be read", refused=False)
        if unread:
            view.server = replace(view.server, unread=view.server.unread | {_PAGE.name: unread})


def _tiers_in(reply: wire.Accountz) -> Tiers:
    tiers = {}
    for name, tier in (reply.account_detail.decoded_jwt.nats.limits.tiered_limits or {}).items():
        limits: dict[Storage, int] = {"file": tier.disk_storage, "memory": tier.mem_storage}
        tiers[name] = {storage: limit for storage, limit in limits.items() if limit > 0}
    return tiers

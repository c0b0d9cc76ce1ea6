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
from nats_balance.common.text import listing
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


class _Failed(NamedTuple):
    unread: Unread
    at: float


class TierReader:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._known: dict[Account, _Known] = {}
        self._failed: dict[Account, _Failed] = {}

    async def add_to_views(self, pollers: Sequence[EndpointPoller]) -> None:
        readers = [(poller.endpoint, poller.view) for poller in pollers if poller.view]
        wanted = {
            (view.server.domain, account): endpoint
            for endpoint, view in readers
            for account in self._without_limits(view)
            if _ACCOUNT_KEY.fullmatch(account)
        }
        self._known = {account: known for account, known in self._known.items() if account in wanted}
        self._failed = {account: failed for account, failed in self._failed.items() if account in wanted}
        await self._read_due(wanted)
        for _, view in readers:
            self._fill(view)

    def _without_limits(self, view: ServerView) -> list[str]:
        return [
            account
            for account, use in view.accounts.items()
            if use.limits is None and self._config.filters.admits_account(account)
        ]

    def _due_at(self, account: Account) -> float:
        if account in self._failed:
            return self._failed[account].at + _PAUSE_SECONDS
        return self._known[account].read_at + _PAGE.every if account in self._known else -math.inf

    async def _read_due(self, wanted: dict[Account, Endpoint]) -> None:
        """Read one account after another for up to a timeout. One that hangs uses up only half of that."""
        began, timeout = self._clock.now(), self._config.timeout
        due = sorted((account for account in wanted if self._due_at(account) <= began), key=self._due_at)
        for number, account in enumerate(due):
            if self._clock.now() - began >= timeout:
                return
            try:
                reply = await within(timeout / 2, read_page(wanted[account], _PAGE.of_account(account[1])))
            except ReadError as error:
                self._failed[account] = _Failed(why_unread(error, _PAGE), self._clock.now())
                # A permission is for the page, and the server would log each further attempt.
                if error.reason == "permission":
                    self._failed |= dict.fromkeys(due[number:], self._failed[account])
                    return
            else:
                self._failed.pop(account, None)
                self._known[account] = _Known(_tiers_in(reply), self._clock.now())

    def _fill(self, view: ServerView) -> None:
        """Add the known tiers to the view, and the reason if some are missing."""
        unread, failed = None, {}
        for account in self._without_limits(view):
            key = view.server.domain, account
            known = self._known.get(key)
            if known and known.tiers:
                view.tiers[account] = known.tiers
            if key in self._failed:
                failed[account] = self._failed[key].unread
            elif not known and _ACCOUNT_KEY.fullmatch(account):
                unread = Unread("it is still to be read", refused=False)
            elif account not in view.tiers and view.server.release < (2, 10):
                unread = _TOO_OLD
        if failed:
            unread = self._why_failed(failed)
        if unread:
            view.server = replace(view.server, unread=view.server.unread | {_PAGE.name: unread})

    def _why_failed(self, failed: dict[str, Unread]) -> Unread:
        first = next(iter(failed.values()))
        # While the page works for one account, it is not the page that is refused.
        if first.refused and not self._known.keys() - self._failed.keys():
            return first
        cause = "the request was refused" if first.refused else first.why
        return Unread(f"the limits of {listing(failed, 3)} cannot be read: {cause}", refused=False)


def _tiers_in(reply: wire.Accountz) -> Tiers:
    tiers = {}
    for name, tier in (reply.account_detail.decoded_jwt.nats.limits.tiered_limits or {}).items():
        limits: dict[Storage, int] = {"file": tier.disk_storage, "memory": tier.mem_storage}
        tiers[name] = {storage: limit for storage, limit in limits.items() if limit > 0}
    return tiers

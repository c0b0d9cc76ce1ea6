"""Reads what only /accountz shows: tiered limits, expiry and imports. One server is asked about each."""

import re
from collections.abc import Sequence
from dataclasses import replace as with_fields
from typing import NamedTuple

from msgspec.structs import replace

from nats_balance.collect.endpoint_poller import EndpointPoller
from nats_balance.collect.schedule import AccountSchedule
from nats_balance.collect.unread import NOT_YET, why_unread
from nats_balance.common.clock import Clock
from nats_balance.common.text import listing
from nats_balance.config.schema import Config
from nats_balance.model.evidence import Account
from nats_balance.model.snapshot import EXPIRY, Storage, Unread, is_account_key
from nats_balance.reconcile.server_view import Origin, ServerView, Tiers
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within

_PAGE = pages.ACCOUNT_CLAIMS
_TOO_OLD = Unread("before NATS 2.10, a server does not show the limits of an account", refused=True)


class _Known(NamedTuple):
    tiers: Tiers
    expired: bool
    expires_at: float
    """0 for never."""
    api_imports: list[wire.Import]


class AccountReader:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._schedule: AccountSchedule[Account] = AccountSchedule(clock)
        self._known: dict[Account, _Known] = {}
        self._failed: dict[Account, Unread] = {}
        self._with_streams: set[Account] = set()
        self._recalled: set[Account] = set()

    def remember(self) -> list[Account]:
        return sorted(self._with_streams)

    def resume(self, with_streams: Sequence[Account]) -> None:
        """One that no server lists any more may have expired, so it is read all the same."""
        self._with_streams, self._recalled = set(with_streams), set(with_streams)

    async def add_to_views(self, pollers: Sequence[EndpointPoller]) -> list[str]:
        """Returns notices."""
        readers = [(p.endpoint, p.view) for p in pollers if p.view and p.view.server.state == "ready"]
        wanted = self._wanted(readers)
        self._known = {account: known for account, known in self._known.items() if account in wanted}
        self._failed = {account: failed for account, failed in self._failed.items() if account in wanted}
        now = max((view.now.timestamp() for _, view in readers if view.now), default=0)
        for account, known in self._known.items():
            if known.expired or 0 < known.expires_at <= now:
                self._schedule.make_due(account)
        await self._read_due(wanted)
        notices = []
        for _, view in readers:
            self._add_tiers(view)
            self._add_expiry(view)
            notices += self._add_origins(view)
        return list(dict.fromkeys(notices))

    def _wanted(self, readers: list[tuple[Endpoint, ServerView]]) -> dict[Account, Endpoint]:
        """Return the accounts to read, each with a server that has loaded it if there is one."""
        wanted: dict[Account, Endpoint] = {}
        with_streams: dict[Account, Endpoint] = {}
        for endpoint, view in readers:
            domain = view.server.domain
            for account in (*self._without_limits(view), *_with_unknown_origins(view)):
                wanted[domain, account] = endpoint
            with_streams |= {(domain, account): endpoint for account in _with_streams(view)}
        # A server that restarts does not load an account that has expired, so its streams vanish.
        listed = {(view.server.domain, account) for _, view in readers for account in view.accounts}
        readable = (self._known.keys() | self._recalled) - self._failed.keys()
        for endpoint, view in readers:
            vanished = {key for key in self._with_streams - listed if key[0] == view.server.domain}
            with_streams |= dict.fromkeys(vanished & readable, endpoint)
        self._with_streams = set(with_streams)
        return wanted | (with_streams if self._config.checks.account_expired.enabled else {})

    def _without_limits(self, view: ServerView) -> list[str]:
        if not self._config.checks.account_pressure.enabled:
            return []
        return [
            account
            for account, use in view.accounts.items()
            if use.limits is None and self._config.filters.admits_account(account) and is_account_key(account)
        ]

    async def _read_due(self, wanted: dict[Account, Endpoint]) -> None:
        """Read one account after another for up to a timeout. One that hangs uses up only half of that."""
        began, timeout = self._clock.now(), self._config.timeout
        due = self._schedule.due(wanted)
        for number, account in enumerate(due):
            if self._clock.now() - began >= timeout:
                return
            try:
                reply = await within(timeout / 2, read_page(wanted[account], _PAGE.of_account(account[1])))
            except ReadError as error:
                # A permission is for the page, and the server would log each further attempt.
                for failed in due[number:] if error.reason == "permission" else [account]:
                    self._failed[failed] = why_unread(error, _PAGE)
                    self._schedule.pause(failed)
                if error.reason == "permission":
                    return
            else:
                self._failed.pop(account, None)
                self._known[account] = _known_from(reply.account_detail)
                self._schedule.note_read(account)

    def _add_tiers(self, view: ServerView) -> None:
        accounts = self._without_limits(view)
        for account in accounts:
            if (known := self._known.get((view.server.domain, account))) and known.tiers:
                view.tiers[account] = known.tiers
        unread = self._why_unread(view, accounts, "limits")
        if not unread and view.server.release < (2, 10) and self._config.checks.account_pressure.enabled:
            hidden = {account for account, use in view.accounts.items() if use.limits is None}
            unread = (
                _TOO_OLD if any(map(self._config.filters.admits_account, hidden - set(view.tiers))) else None
            )
        _note_unread(view, _PAGE.name, unread)

    def _add_expiry(self, view: ServerView) -> None:
        if self._config.checks.account_expired.enabled:
            accounts = sorted(
                account for domain, account in self._with_streams if domain == view.server.domain
            )
            known = {account: self._known.get((view.server.domain, account)) for account in accounts}
            view.expired_accounts = {account for account, own in known.items() if own and own.expired}
            _note_unread(view, EXPIRY, self._why_unread(view, accounts, "expiry"))

    def _add_origins(self, view: ServerView) -> list[str]:
        """Give each origin the account that its API prefix is imported from. Returns notices."""
        accounts = _with_unknown_origins(view)
        for stream, origins in view.origins.items():
            if known := self._known.get((stream.domain, stream.account)):
                view.origins[stream] = [_with_account(origin, known.api_imports) for origin in origins]
        return [
            f"Mirrors and sources of account {account} are not compared with other accounts: {unread.why}."
            for account in sorted(accounts)
            if (unread := self._failed.get((view.server.domain, account)))
        ]

    def _why_unread(self, view: ServerView, accounts: list[str], what: str) -> Unread | None:
        keys = [(view.server.domain, account) for account in accounts]
        failed = {key[1]: self._failed[key] for key in keys if key in self._failed}
        if not failed:
            return None if all(key in self._known for key in keys) else NOT_YET
        first = next(iter(failed.values()))
        # While the page works for one account, it is not the page that is refused.
        if first.refused and not self._known.keys() - self._failed.keys():
            return first
        cause = "the request was refused" if first.refused else first.why
        return Unread(f"the {what} of {listing(failed, 3)} cannot be read: {cause}", refused=False)


def _with_streams(view: ServerView) -> set[str]:
    """Only an account with a JWT can expire."""
    with_jwt = set(filter(is_account_key, view.accounts))
    return with_jwt.intersection(stream.asset.account for stream in view.streams) if with_jwt else set()


def _with_unknown_origins(view: ServerView) -> set[str]:
    return {stream.account for stream, own in view.origins.items() if not all(o.account for o in own)}


def _note_unread(view: ServerView, page: str, unread: Unread | None) -> None:
    if unread:
        view.server = replace(view.server, unread=view.server.unread | {page: unread})


def _known_from(detail: wire.AccountDetail) -> _Known:
    tiers = {}
    for name, tier in (detail.decoded_jwt.nats.limits.tiered_limits or {}).items():
        limits: dict[Storage, int] = {"file": tier.disk_storage, "memory": tier.mem_storage}
        tiers[name] = {storage: limit for storage, limit in limits.items() if limit > 0}
    # Every account also imports its own API from the system account, under the same name.
    api_imports = [
        own
        for own in detail.imports or ()
        if own.type == "service" and own.subject.startswith("$JS.API.") and own.local_subject != own.subject
    ]
    return _Known(tiers, detail.expired, detail.decoded_jwt.exp, api_imports)


def _with_account(origin: Origin, api_imports: list[wire.Import]) -> Origin:
    request = f"{origin.api}.CONSUMER.CREATE.{origin.stream}"
    exporter = next((own.account for own in api_imports if _matches(own.local_subject, request)), "")
    return with_fields(origin, account=origin.account or exporter)


def _matches(pattern: str, subject: str) -> bool:
    wildcards = {"*": r"[^.]+", ">": r".+"}
    tokens = (wildcards.get(token) or re.escape(token) for token in pattern.split("."))
    return re.fullmatch(r"\.".join(tokens), subject) is not None

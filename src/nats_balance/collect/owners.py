"""Asks each account's owner what the meta group has assigned. No monitoring page lists that."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nats_balance.collect.schedule import AccountSchedule
from nats_balance.common.clock import Clock
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Group
from nats_balance.reconcile.assignments import Assigned, OwnersLists
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import api_errors
from nats_balance.transport.connector import Connector
from nats_balance.transport.errors import ReadError, within
from nats_balance.transport.system import nats_client
from nats_balance.transport.system.owner_api import Info, OwnerApi

_FRESH_SECONDS = 10
"""How old a list may be for a gate or a step of an operation."""
_CONSUMER_CYCLE_SECONDS = 300
_REQUESTS_AT_ONCE = 10
_ANOTHERS = "its credentials seem to belong to another account"


@dataclass
class _Owner:
    """What is remembered of one account in one domain."""

    is_listed: bool = False
    failure: str = ""
    consumers_failure: str = ""
    consumers_due_at: float = -math.inf
    streams_to_list: set[str] = field(default_factory=set)
    """Their consumers are still to be listed in this cycle, or did not match what runs."""
    created: dict[Asset, str] = field(default_factory=dict)
    """The creation times of what it listed last and no server did."""

    def note_missing(self, infos: Mapping[Asset, Info | None]) -> frozenset[Asset]:
        """Return those that have been deleted and created again since the last list."""
        before = self.created
        self.created = {own: (info and info.created) or before.get(own, "") for own, info in infos.items()}
        return frozenset(own for own in infos if before.get(own) not in (None, "", self.created[own]))


class _Running:
    """What the servers that answer list, by account."""

    def __init__(self, views: Sequence[ServerView]) -> None:
        self._views = views
        self.has_consumers = all(view.has_consumers for view in views)
        self.streams: dict[Asset, dict[str, Group]] = defaultdict(dict)
        for view in views:
            for stream in view.streams:
                self.streams[Asset(stream.asset.domain, stream.asset.account)][stream.asset.stream] = stream

    @cached_property
    def _consumers(self) -> dict[tuple[str, str, str], set[str]]:
        found = defaultdict(set)
        for view in self._views:
            for asset in view.groups:
                if asset.consumer:
                    found[asset.domain, asset.account, asset.stream].add(asset.consumer)
        return found

    def consumers_of(self, account: Asset, stream: str) -> set[str]:
        return self._consumers.get((account.domain, account.account, stream), set())

    def of_others(self, account: Asset) -> Iterable[dict[str, Group]]:
        return (streams for other, streams in self.streams.items() if other != account and streams)


class OwnerReader:
    def __init__(self, config: Config, clock: Clock, connector: Connector) -> None:
        self._config, self._clock, self._connector = config, clock, connector
        self._schedule: AccountSchedule[Asset] = AccountSchedule(clock)
        self._owners: dict[Asset, _Owner] = defaultdict(_Owner)
        self._ready: frozenset[str] = frozenset()
        self._incomplete: set[str] = set()
        """The domains that lack a member."""
        self._info_timeout = min(1, config.timeout / 4)

    @property
    def notices(self) -> list[str]:
        notices = set()
        for account, owner in self._owners.items():
            if owner.failure:
                notices.add(f"The streams of account {account} cannot be listed: {owner.failure}.")
            elif owner.consumers_failure:
                notices.add(f"The consumers of account {account} are not listed: {owner.consumers_failure}.")
        return sorted(notices)

    async def read(self, views: Sequence[ServerView], is_for_a_gate: bool) -> OwnersLists:
        """Read the accounts that are due, within one timeout."""
        due = self._due(views, is_for_a_gate)
        fresh: dict[Asset, Assigned] = {}
        running, deadline = _Running(views if due else ()), self._clock.now() + self._config.timeout
        in_flight = asyncio.Semaphore(self._config.limits.requests_in_flight)

        async def read(account: Asset) -> None:
            owner = self._owners[account]
            async with in_flight:
                if self._clock.now() >= deadline:
                    return
                try:
                    assigned = await within(self._config.timeout, self._read_account(account, running))
                except ReadError as error:
                    owner.failure = str(error)
                    self._schedule.note_read(account)
                    # The server logs each refusal.
                    if error.reason in ("auth", "permission"):
                        self._schedule.pause(account)
                    return
            owner.is_listed, owner.failure = assigned is not None, ""
            if assigned:
                fresh[account] = assigned
            if not assigned or (
                assigned.streams == running.streams[account].keys() and not owner.streams_to_list
            ):
                self._schedule.note_read(account)
            else:
                self._schedule.make_due(account)

        await asyncio.gather(*map(read, due))
        listed = {account for account, owner in self._owners.items() if owner.is_listed}
        return OwnersLists(fresh, frozenset(listed), frozenset(self._owners.keys() - listed))

    def _due(self, views: Sequence[ServerView], is_for_a_gate: bool) -> list[Asset]:
        """Return the accounts to read now. Their earlier lists no longer count."""
        # The system account's login is for the meta group, and it has no streams.
        names = {name for name, login in self._config.accounts.items() if login.url}
        names -= {view.system_account for view in views}
        metas = {
            view.server.domain: view.meta for view in views if view.meta and view.meta.reported_by_leader
        }
        ready = [view.server for view in views if view.server.state == "ready"]
        ready_before, self._ready = self._ready, frozenset(server.id for server in ready)
        for account, owner in self._owners.items():
            # Only the meta leader answers.
            owner.is_listed &= account.domain in metas
            if self._ready != ready_before:
                owner.consumers_due_at = -math.inf
        accounts = [Asset(domain, name) for domain in metas for name in sorted(names)]
        self._incomplete = {
            domain
            for domain, meta in metas.items()
            if not {server.name for server in ready if server.domain == domain}.issuperset(meta.members)
        }
        for account in accounts:
            if account.domain in self._incomplete or self._ready != ready_before:
                self._schedule.make_due(account)
        due = self._schedule.due(accounts, _FRESH_SECONDS) if is_for_a_gate else self._schedule.due(accounts)
        for account in due:
            self._owners[account].is_listed = False
        return due

    async def _read_account(self, account: Asset, running: _Running) -> Assigned | None:
        """None if its API prefix leads to another domain."""
        login, timeout = self._config.accounts[account.account], self._config.timeout
        client = await self._connector.connect(login, timeout)
        api = OwnerApi(client, login.api(account.domain), timeout / 2)
        try:
            if login.api_prefix and await api.domain() != account.domain:
                return None
            names = await api.stream_names()
            streams = frozenset(name for name in names if self._config.filters.admits(account.account, name))
            infos = await self._ask_about_streams(api, account, streams, running)
            consumers = await self._list_consumers(api, account, streams, running)
            missing = await self._ask_about_consumers(api, account, consumers, running)
        finally:
            await nats_client.close(client)
        missing |= {Asset(account.domain, account.account, name): info for name, info in infos.items()}
        return Assigned(
            streams,
            consumers,
            offline={name: info.error.description for name, info in infos.items() if info.error},
            unsupported=frozenset(
                name
                for name, info in infos.items()
                if info.error and info.error.err_code == api_errors.STREAM_UNSUPPORTED
            ),
            recreated=self._owners[account].note_missing(missing),
        )

    async def _ask_about_streams(
        self, api: OwnerApi, account: Asset, streams: frozenset[str], running: _Running
    ) -> dict[str, Info]:
        """Return what the API says of the first few streams that no server lists.

        A request names no account, so wrong credentials would list another account's streams as lost.
        """
        own = running.streams[account]
        if own and own.keys().isdisjoint(streams):
            raise ReadError("auth", _ANOTHERS)
        missing = sorted(streams - own.keys())[:_REQUESTS_AT_ONCE]
        try:
            replies = await asyncio.gather(*(api.stream_info(name, self._info_timeout) for name in missing))
        except ReadError as error:
            if not own and any(other.keys() <= streams for other in running.of_others(account)):
                raise ReadError(
                    "auth", f"its login may be another account's, which cannot be checked: {error}"
                ) from None
            return {}
        found = {name: reply for name, reply in zip(missing, replies, strict=True) if reply}
        for other in running.of_others(account) if found else ():
            if any(name in other and other[name].created == info.created for name, info in found.items()):
                raise ReadError("auth", _ANOTHERS)
        return found

    async def _ask_about_consumers(
        self, api: OwnerApi, account: Asset, consumers: Mapping[str, frozenset[str]], running: _Running
    ) -> dict[Asset, Info | None]:
        """Return what the API says of the first few consumers that no server lists, though all answer."""
        if account.domain in self._incomplete:
            return {}
        missing = [
            Asset(account.domain, account.account, stream, name)
            for stream, names in consumers.items()
            for name in sorted(names - running.consumers_of(account, stream))
        ][:_REQUESTS_AT_ONCE]
        try:
            replies = await asyncio.gather(
                *(api.consumer_info(own.stream, own.consumer, self._info_timeout) for own in missing)
            )
        except ReadError:
            return {}
        return dict(zip(missing, replies, strict=True))

    async def _list_consumers(
        self, api: OwnerApi, account: Asset, streams: frozenset[str], running: _Running
    ) -> dict[str, frozenset[str]]:
        """It takes one request for each stream, so it has a slower cycle, and may go on at the next poll."""
        owner, began = self._owners[account], self._clock.now()
        if began >= owner.consumers_due_at:
            owner.consumers_due_at, owner.consumers_failure = began + _CONSUMER_CYCLE_SECONDS, ""
            owner.streams_to_list = set(streams)
        owner.streams_to_list &= streams & running.streams[account].keys()
        waiting = sorted(owner.streams_to_list) if running.has_consumers else []
        listed: dict[str, frozenset[str]] = {}
        try:
            while waiting and self._clock.now() - began < self._config.timeout / 4:
                # One request first, because the server logs each one that it refuses.
                size = _REQUESTS_AT_ONCE if listed else 1
                batch, waiting = waiting[:size], waiting[size:]
                for name, names in zip(
                    batch, await asyncio.gather(*map(api.consumer_names, batch)), strict=True
                ):
                    if names is not None:
                        listed[name] = frozenset(names)
                    if names in (None, running.consumers_of(account, name)):
                        owner.streams_to_list.remove(name)
        except ReadError as error:
            if error.reason != "permission":
                raise
            owner.consumers_failure, owner.streams_to_list = str(error), set()
        return listed

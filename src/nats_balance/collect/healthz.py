"""Reads one server's /healthz, the only page that shows what it is assigned and does not run.

Before NATS 2.11.5 the request also repairs: it resets a stream, or deletes a consumer's copy, whose Raft node
it finds replaced. So such a server is asked about everything once, and then only about what is wrong.
"""

import math
import re

from nats_balance.collect.schedule import PageSchedule
from nats_balance.collect.unread import why_unread
from nats_balance.common.clock import Clock
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Unread
from nats_balance.reconcile.server_view import Health, ServerView, is_passing
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within

_HARMLESS_FROM = (2, 11, 5)
_NARROWS_FROM = (2, 10, 0)
_MOST_FOLLOW_UPS = 20
_MOST_WAITING = 10_000
"""A bound on memory, for a server whose streams are always deleted faster than it is asked about them."""
_ASSET_IN_TEXT = re.compile(r"JetStream (stream|consumer) '(.+?) > (.+?)(?: > (.+))?'")
_NOT_ASSIGNED = '" not found'
"""It follows the quoted name, where a request names something that the server has never heard of."""
_SWITCHED_OFF = Unread("`full_healthz` is never, and a server is older than NATS 2.11.5", refused=True)


class StillUnhealthy(Condition, frozen=True):
    asset: Asset


class HealthReader:
    """From a server's start to its stop."""

    def __init__(self, config: Config, clock: Clock, schedule: PageSchedule) -> None:
        self.unread: Unread | None = None
        self._config, self._clock, self._schedule = config, clock, schedule
        self._health: Health | None = None
        self._streams: list[Asset] = []
        self._unreplicated: set[Asset] = set()
        self._streams_digest = 0
        self._was_read_while_starting = False
        self._asked_at: dict[Asset, float] = {}
        self._waiting: list[Asset] = []
        """Streams and accounts that have vanished, until the server has said why."""
        self._debouncer = Debouncer(polls=3, seconds=config.confirm_after)

    async def add_to(self, view: ServerView, endpoint: Endpoint) -> ReadError | None:
        """Returns a failure that is worth reporting, which a refusal is not."""
        # Only /healthz tells a stream that was deleted from one that has stopped.
        vanished = self._vanished_streams(view)
        may_repair = view.clustered and view.server.release < _HARMLESS_FROM
        if may_repair and self._config.full_healthz == "never":
            self.unread = _SWITCHED_OFF
            return None
        is_sparing = may_repair and self._config.full_healthz == "once"
        try:
            if is_sparing:
                await self._read_sparingly(view, endpoint, vanished)
            else:
                await self._read_when_due(view, endpoint, vanished)
        except ReadError as error:
            self._health, self.unread = None, why_unread(error, pages.HEALTH)
            if self.unread.refused or error.is_costly or is_sparing:
                self._schedule.pause(pages.HEALTH)
            return None if self.unread.refused else ReadError(error.reason, f"no /healthz: {error}")
        view.health = self._health
        return None

    def _vanished_streams(self, view: ServerView) -> dict[Asset, bool]:
        """Return those that it no longer lists, each with whether it was replicated."""
        if view.streams_digest == self._streams_digest:
            return {}
        vanished = {own: own not in self._unreplicated for own in self._streams if own not in view.groups}
        self._streams, self._streams_digest = [own.asset for own in view.streams], view.streams_digest
        self._unreplicated = {own.asset for own in view.streams if len(own.replicas) == 1}
        return vanished

    async def _read_when_due(self, view: ServerView, endpoint: Endpoint, vanished: dict[Asset, bool]) -> None:
        health = self._health
        if vanished or self._was_read_while_starting or (health and (health.errors or health.stopped_early)):
            self._schedule.make_due(pages.HEALTH)
        if self._schedule.is_due(pages.HEALTH):
            await self._read_all(view, endpoint)

    async def _read_sparingly(
        self, view: ServerView, endpoint: Endpoint, vanished: dict[Asset, bool]
    ) -> None:
        health = self._health
        # A reading that stops early touches no asset. One from the first seconds may miss some.
        has_settled = self._was_read_while_starting and not view.server.just_started
        if health is None or health.stopped_early or has_settled:
            self._schedule.make_due(pages.HEALTH)
            if self._schedule.is_due(pages.HEALTH):
                await self._read_all(view, endpoint)
            return
        errors = {asset: error for asset, error in health.errors.items() if _may_last(asset, error, view)}
        self._health = Health(errors)
        waiting = dict.fromkeys(self._waiting + _worth_asking(vanished, view))
        self._waiting = [asset for asset in waiting if not _is_listed(asset, view)][-_MOST_WAITING:]
        due = self._due_again(errors) + self._waiting
        if due and view.server.release < _NARROWS_FROM:
            await self._read_all(view, endpoint)
        elif due:
            await within(self._config.timeout, self._follow_up(due[:_MOST_FOLLOW_UPS], view, endpoint))

    def _due_again(self, errors: dict[Asset, str]) -> list[Asset]:
        """Each error is asked about at every poll until it has lasted, and then once a minute."""
        now = self._clock.now()
        self._debouncer.next_poll(now)
        self._asked_at = {asset: self._asked_at.get(asset, -math.inf) for asset in errors}
        due = [
            asset
            for asset in sorted(errors, key=self._asked_at.__getitem__)
            if not self._debouncer.observe(StillUnhealthy(asset)).confirmed
            or now - self._asked_at[asset] >= pages.HEALTH.every
        ]
        self._asked_at |= dict.fromkeys(due[:_MOST_FOLLOW_UPS], now)
        return due

    async def _follow_up(self, assets: list[Asset], view: ServerView, endpoint: Endpoint) -> None:
        assert self._health
        errors, answered = dict(self._health.errors), set()
        for asset in assets:
            names = {"account": asset.account, "stream": asset.stream, "consumer": asset.consumer}
            page = pages.ASSET_HEALTH.narrowed(**{key: name for key, name in names.items() if name})
            found = _errors_of(await read_page(endpoint, page))
            if not _why_stopped_early(found):
                answered.add(asset)
                errors.pop(asset, None)
                errors |= self._by_asset([own for own in found if _NOT_ASSIGNED not in own.error], view)
        self._health = Health(errors)
        self._waiting = [asset for asset in self._waiting if asset not in answered]

    async def _read_all(self, view: ServerView, endpoint: Endpoint) -> None:
        errors = _errors_of(await within(self._config.timeout, read_page(endpoint, pages.HEALTH)))
        self._schedule.note_read(pages.HEALTH)
        self.unread, self._was_read_while_starting = None, view.server.just_started
        if stopped_early := _why_stopped_early(errors):
            before = self._health or Health(ever_complete=False)
            self._health = Health(before.errors, stopped_early, before.ever_complete)
        else:
            self._health, self._waiting = Health(self._by_asset(errors, view)), []

    def _by_asset(self, errors: list[wire.HealthError], view: ServerView) -> dict[Asset, str]:
        found = {}
        for error in errors:
            # A standalone server also complains of the folders that deleted accounts have left.
            if (error.stream or view.clustered) and self._config.filters.admits(error.account, error.stream):
                asset = Asset(view.server.domain, error.account, error.stream, error.consumer)
                found[asset] = error.error.rpartition("' is not current: ")[2][:300]
        return found


def _may_last(asset: Asset, error: str, view: ServerView) -> bool:
    """Whether /jsz leaves it open that the error still holds."""
    if not asset.stream:
        return all(stream.asset.account != asset.account for stream in view.streams)
    return asset not in view.groups or not (is_passing(error) or "not found" in error)


def _worth_asking(vanished: dict[Asset, bool], view: ServerView) -> list[Asset]:
    """Whole accounts, and R1 streams. The other members show a replicated stream that has stopped."""
    subjects = []
    for stream, was_replicated in vanished.items():
        if stream.account not in view.accounts:
            subjects.append(Asset(stream.domain, stream.account))
        elif not was_replicated:
            subjects.append(stream)
    return subjects


def _is_listed(asset: Asset, view: ServerView) -> bool:
    return asset in view.groups if asset.stream else asset.account in view.accounts


def _why_stopped_early(errors: list[wire.HealthError]) -> str:
    return next((error.error or "it is not healthy" for error in errors if not error.account), "")


def _errors_of(reply: wire.Healthz) -> list[wire.HealthError]:
    """Before 2.10 there are no details, only the first error as a sentence."""
    if reply.errors or reply.status == "ok":
        return reply.errors or []
    if named := _ASSET_IN_TEXT.match(reply.error[:1000]):
        return [wire.HealthError(named[1].upper(), named[2], named[3], named[4] or "", reply.error)]
    return [wire.HealthError(error=reply.error)]

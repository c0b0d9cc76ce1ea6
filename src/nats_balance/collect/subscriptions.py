"""Asks one server whether the streams that it leads listen on their subjects.

A server loses an account's subscriptions all at once, so one stream of each account is tried at a time.
"""

from nats_balance.collect.configs import ConfigReader
from nats_balance.collect.schedule import AccountSchedule, PageSchedule
from nats_balance.collect.unread import NOT_YET, why_unread
from nats_balance.common.clock import Clock
from nats_balance.model.snapshot import Asset, Unread
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within

_PAGE = pages.SUBSCRIPTIONS
_MOST_STREAMS = 10
"""Of one account, once its sample has failed."""


class SubscriptionReader:
    """From a server's start to its stop."""

    def __init__(self, timeout: float, clock: Clock, schedule: PageSchedule, configs: ConfigReader) -> None:
        self.unread: Unread | None = None
        self._timeout, self._clock, self._schedule, self._configs = timeout, clock, schedule, configs
        self._accounts: AccountSchedule[str] = AccountSchedule(clock)
        self._last_sample: dict[str, Asset] = {}
        self._not_listening: set[Asset] = set()
        self._led: dict[str, list[Asset]] = {}
        self._led_version = (0, 0)

    async def add_to(self, view: ServerView, endpoint: Endpoint) -> ReadError | None:
        """Returns a failure that is worth reporting, which a refusal is not."""
        if not self._schedule.is_due(_PAGE):
            return None
        try:
            await self._read_due(view, endpoint)
        except ReadError as error:
            self.unread = why_unread(error, _PAGE)
            if self.unread.refused or error.is_costly:
                self._schedule.pause(_PAGE)
            return None if self.unread.refused else ReadError(error.reason, f"no /subsz: {error}")
        view.not_listening = set(self._not_listening)
        return None

    async def _read_due(self, view: ServerView, endpoint: Endpoint) -> None:
        led = self._led_by_account(view)
        self._last_sample = {account: own for account, own in self._last_sample.items() if account in led}
        self._not_listening = {
            stream for stream in self._not_listening if stream in led.get(stream.account, ())
        }
        began, self.unread = self._clock.now(), None
        for account in self._accounts.due(led):
            if self._clock.now() - began >= self._timeout / 2:
                self.unread = NOT_YET if account not in self._last_sample else None
                return
            await self._read_account(account, sorted(led[account]), endpoint)

    def _led_by_account(self, view: ServerView) -> dict[str, list[Asset]]:
        """Return the streams that it leads and that have a subject."""
        version = view.streams_digest, self._configs.readings
        if version != self._led_version:
            self._led, self._led_version = {}, version
            for stream in view.led_streams:
                if self._configs.subject_of(stream.asset):
                    self._led.setdefault(stream.asset.account, []).append(stream.asset)
        return self._led

    async def _read_account(self, account: str, streams: list[Asset], endpoint: Endpoint) -> None:
        suspects = [stream for stream in streams if stream in self._not_listening]
        # The streams take turns, because a client that subscribes to the same subject would hide one.
        last = self._last_sample.get(account)
        sample = self._last_sample[account] = next(
            (own for own in streams if last and own > last), streams[0]
        )
        for stream in suspects or [sample]:
            await self._try(stream, endpoint)
        if not suspects and sample in self._not_listening:
            # Its subjects may have changed since its config was read.
            self._configs.read_again(account)
            for stream in [own for own in streams if own != sample][: _MOST_STREAMS - 1]:
                await self._try(stream, endpoint)
        if not suspects and sample not in self._not_listening:
            self._accounts.note_read(account)

    async def _try(self, stream: Asset, endpoint: Endpoint) -> None:
        subject = self._configs.subject_of(stream)
        literal = ".".join("x" if token in ("*", ">") else token for token in subject.split("."))
        page = _PAGE.narrowed(acc=stream.account, test=literal)
        reply = await within(self._timeout / 2, read_page(endpoint, page))
        if any(found.subject == subject for found in reply.subscriptions_list or ()):
            self._not_listening.discard(stream)
        else:
            self._not_listening.add(stream)

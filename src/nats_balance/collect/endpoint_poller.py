"""One endpoint over time: reads it within the timeout, and backs off when it is costly to fail."""

import asyncio
import random
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from nats_balance.collect.configs import ConfigReader
from nats_balance.collect.schedule import PageSchedule
from nats_balance.collect.server_reader import read_server
from nats_balance.collect.sharing import Shared
from nats_balance.collect.side_pages import SidePages
from nats_balance.collect.terms import RaftReadings, read_terms
from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.model.evidence import Account
from nats_balance.model.snapshot import ServerName
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import NoSuchPageError, ReadError, bugs_as_read_errors, within

_LONGEST_BACKOFF = 30
_READINGS_REMEMBERED = 20


@dataclass(frozen=True)
class Round:
    """What the endpoints of one poll share."""

    shared: Shared = field(default_factory=Shared)
    with_consumers: bool = True
    locks: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    """By server id. Where two endpoints lead to one server, the second reads it if the first fails."""
    read: set[str] = field(default_factory=set)


class EndpointPoller:
    def __init__(self, endpoint: Endpoint, config: Config, clock: Clock, failures: Failures) -> None:
        self.endpoint = endpoint
        self.error: ReadError | None = None
        """Why it gave no data in this poll."""
        self.side_error: ReadError | None = None
        """Why it gave no terms, neighbours or side pages, which costs nothing else."""
        self.view: ServerView | None = None
        """None also when another endpoint read the same server."""
        self.server_id = ""
        self.last_seen: ServerName | None = None
        """The server that it last led to."""
        self._config, self._clock, self._failures = config, clock, failures
        self._forget_server()
        self._reading_times: deque[float] = deque(maxlen=_READINGS_REMEMBERED)
        self._probe: asyncio.Task[None] | None = None

    @property
    def backing_off(self) -> bool:
        return self._probe is not None and not self._probe.done()

    @property
    def usual_reading(self) -> float:
        """How long the server's large replies take when nothing is wrong."""
        return min(self._reading_times, default=0)

    async def read(self, this_round: Round) -> None:
        self.error = None
        try:
            self.view = await self._read(this_round)
        except ReadError as error:
            # A fresh one, because the traceback would keep a half-read reply alive.
            self.error = ReadError(error.reason, str(error))
            if error.is_costly:
                self._probe = asyncio.create_task(self._retry_until_it_answers())
        if self.view and self.view.server.state == "ready":
            with self._failures.contained("optional page"):
                self.side_error = await self.side_pages.add_to(self.view, self.endpoint)

    def read_all_pages_next(self) -> None:
        """Make the next poll read the stream configs and the side pages, whenever they were last read."""
        self._schedule.make_due(pages.STREAM_CONFIGS)
        self.side_pages.make_due()

    async def neighbours(self) -> Sequence[Endpoint]:
        try:
            with bugs_as_read_errors(self._failures, "discovery"):
                return await within(self._config.timeout, self.endpoint.neighbours())
        except ReadError as error:
            self.side_error = ReadError(error.reason, f"discovery failed: {error}")
            return ()

    async def read_terms(self, view: ServerView, accounts: set[Account], into: RaftReadings) -> bool:
        if not self._schedule.is_due(pages.TERMS):
            return False
        try:
            with bugs_as_read_errors(self._failures, "terms"):
                await within(self._config.timeout, read_terms(self.endpoint, view, accounts, into))
        except ReadError as error:
            if not isinstance(error, NoSuchPageError):
                self.side_error = ReadError(error.reason, f"no Raft terms: {error}")
            if isinstance(error, NoSuchPageError) or error.is_costly:
                self._schedule.pause(pages.TERMS)
            return False
        return True

    async def close(self) -> None:
        if self._probe:
            self._probe.cancel()
            await asyncio.gather(self._probe, return_exceptions=True)

    def _forget_server(self) -> None:
        self._was_ready = False
        self._schedule = PageSchedule(self._clock)
        self._configs = ConfigReader(self._schedule)
        self.side_pages = SidePages(self._config, self._clock, self._schedule, self._configs)

    async def _read(self, this_round: Round) -> ServerView | None:
        timeout, began = self._config.timeout, self._clock.now()
        with bugs_as_read_errors(self._failures, "server"):
            varz = await within(timeout, read_page(self.endpoint, pages.IDENTITY))
            spent = self._clock.now() - began
            clock_ahead = varz.now.timestamp() - self._clock.wall() if varz.now else None
            if varz.server_id != self.server_id:
                # A restart can change what the server offers and holds.
                self.server_id = varz.server_id
                self._forget_server()
            async with this_round.locks[varz.server_id]:
                if varz.server_id in this_round.read:
                    return None
                reading = read_server(
                    self.endpoint,
                    varz,
                    self._config,
                    self._configs,
                    this_round.shared,
                    self._was_ready,
                    this_round.with_consumers,
                )
                view = await within(timeout, reading, spent)
                view.clock_ahead = clock_ahead
                self._was_ready |= view.server.state == "ready"
                this_round.read.add(varz.server_id)
                if view.has_consumers:
                    self._reading_times.append(self._clock.now() - began)
                return view

    async def _retry_until_it_answers(self) -> None:
        """Outside the polls, so that they wait for a frozen server only once."""
        longest = min(self._config.interval * 4, _LONGEST_BACKOFF)
        pause = min(self._config.interval, longest)
        while True:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            try:
                await self._read(Round())
            except ReadError as error:
                if error.is_costly:
                    pause = min(pause * 2, longest)
                    continue
            return

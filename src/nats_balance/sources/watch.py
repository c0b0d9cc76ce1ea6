"""One endpoint over time: reads it within the timeout, and backs off when it is costly to fail."""

import asyncio
import random
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from nats_balance.config.schema import Config
from nats_balance.sources import wire
from nats_balance.sources.endpoint import Endpoint
from nats_balance.sources.errors import NoSuchPageError, ReadError
from nats_balance.sources.reader import ServerReader, read_page
from nats_balance.sources.reading import Reading
from nats_balance.sources.terms import Account, Terms, read_terms

T = TypeVar("T")
_COSTLY = ("timeout", "too_large")
_LONGEST_BACKOFF = 30
_TERMS_BACKOFF = 60


async def within(seconds: float, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        raise ReadError(
            "timeout",
            f"no full answer within {seconds:g} s; it may be frozen or overloaded, or the timeout too short",
        ) from None


class Watch:
    def __init__(self, endpoint: Endpoint, config: Config, reader: ServerReader) -> None:
        self.endpoint = endpoint
        self.error: ReadError | None = None
        """Why it gave no data in this poll."""
        self.side_error: ReadError | None = None
        """Why it gave no terms or no neighbours, which costs nothing else."""
        self.reading: Reading | None = None
        """None also when another endpoint read the same server."""
        self.server_id = ""
        self.last_seen: tuple[str, str] | None = None
        """Domain and name of the server that it last led to."""
        self._config = config
        self._reader = reader
        self._probe: asyncio.Task[None] | None = None
        self._lacks_terms = ""
        self._terms_retry_at = 0.0

    @property
    def backing_off(self) -> bool:
        return self._probe is not None and not self._probe.done()

    async def read(self, taken: set[str]) -> None:
        """`taken` holds the ids of the servers that this poll already reads."""
        self.error = None
        try:
            self.reading = await within(self._config.timeout, self._read(taken))
        except ReadError as error:
            # A fresh one, because the traceback would keep a half-read reply alive.
            self.error = ReadError(error.reason, str(error))
            if error.reason in _COSTLY:
                self._probe = asyncio.create_task(self._probe_until_well())

    async def neighbours(self) -> Sequence[Endpoint]:
        try:
            return await within(self._config.timeout, self.endpoint.neighbours())
        except ReadError as error:
            self.side_error = ReadError(error.reason, f"discovery failed: {error}")
            return ()

    async def read_terms(self, reading: Reading, accounts: set[Account], into: Terms) -> bool:
        now = asyncio.get_running_loop().time()
        if self._lacks_terms == self.server_id and now < self._terms_retry_at:
            return False
        try:
            await within(self._config.timeout, read_terms(self.endpoint, reading, accounts, into))
        except ReadError as error:
            if not isinstance(error, NoSuchPageError):
                self.side_error = ReadError(error.reason, f"no Raft terms: {error}")
            if isinstance(error, NoSuchPageError) or error.reason in _COSTLY:
                self._lacks_terms, self._terms_retry_at = self.server_id, now + _TERMS_BACKOFF
            return False
        return True

    async def close(self) -> None:
        if self._probe:
            self._probe.cancel()
            await asyncio.gather(self._probe, return_exceptions=True)

    async def _read(self, taken: set[str]) -> Reading | None:
        varz = await read_page(self.endpoint, "varz", {}, wire.Varz)
        self.server_id = varz.server_id
        if varz.server_id in taken:
            return None
        taken.add(varz.server_id)
        return await self._reader.read(self.endpoint, varz)

    async def _probe_until_well(self) -> None:
        """Outside the polls, so that they wait for a frozen server only once."""
        longest = min(self._config.interval * 4, _LONGEST_BACKOFF)
        pause = min(self._config.interval, longest)
        while True:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            try:
                await within(self._config.timeout, self._read(set()))
            except ReadError as error:
                if error.reason in _COSTLY:
                    pause = min(pause * 2, longest)
                    continue
            return

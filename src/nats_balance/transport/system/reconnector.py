"""Keeps a connection to the system account open, for ever."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from nats.aio.client import Client
from nats.errors import Error as NatsError

from nats_balance.common.cancellation import cancel_until_ended
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address
from nats_balance.transport.errors import ReadError, reconnecting
from nats_balance.transport.system import nats_client

_LONGEST_PAUSE = 5


def addresses_in(urls: Iterable[str]) -> list[Address]:
    """From HOST:PORT, as servers advertise them."""
    addresses = []
    for url in dict.fromkeys(urls):
        host, _, port = url.rpartition(":")
        if host and port.isdecimal() and len(port) <= 5:
            addresses.append(Address(host.strip("[]"), int(port)))
    return addresses


class Reconnector:
    def __init__(
        self,
        target: Target,
        config: Config,
        prepare: Callable[[Client], Awaitable[None]],
        on_gap: Callable[[], None],
        failures: Failures,
    ) -> None:
        self._target, self._config, self._prepare, self._on_gap = target, config, prepare, on_gap
        self._client: nats_client.Connection | None = None
        self._error = reconnecting()
        self._failures = failures
        self._others: list[Address] = []
        self._learned: list[Address] = []
        self._via: Address | None = None
        self._server_id: str | None = None
        self._settled = asyncio.Event()
        """Clear during the first attempts after a start or a loss, which a poll waits for."""
        self._task = asyncio.create_task(self._stay_connected())

    @property
    def denied(self) -> Iterable[str]:
        """What the server refused on this connection, in its words."""
        return self._client.refusals if self._client else ()

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None or not self._client.is_connected:
            self._on_gap()
            raise ReadError(self._error.reason, str(self._error))
        return self._client

    async def server_id(self) -> str | None:
        """Of the server that we are connected to, if it will say."""
        if self._server_id is None:
            target = (
                replace(self._target, host=self._via.host, port=self._via.port) if self._via else self._target
            )
            login = self._config.nats
            login = replace(
                login, tls=replace(login.tls, server_name=login.tls.server_name or self._target.host)
            )
            try:
                self._server_id = await nats_client.server_id_at(target, login, self._config.timeout / 4)
            except ReadError:
                return None
        return self._server_id

    def learn(self, urls: Iterable[str]) -> None:
        """Other servers to fail over to, as HOST:PORT."""
        self._learned = addresses_in(urls)

    def recall(self, urls: Iterable[str]) -> None:
        """The same from before a restart. They are tried after the target, and forgotten once one answers."""
        self._others = addresses_in(urls)

    @property
    def other_servers(self) -> list[Address]:
        """Where to connect when this connection ends, or while there is none."""
        if self._client is None or not self._client.is_connected:
            return self._others
        return self._learned_over(self._client)

    async def drop(self) -> None:
        """Give up a connection that looks alive but is of no use."""
        if self._client:
            await nats_client.close(self._client)

    async def close(self) -> None:
        await cancel_until_ended([self._task])
        await self.drop()

    async def _stay_connected(self) -> None:
        pause, last = 0.25, None
        while True:
            # The server that just failed goes last: if it is frozen, trying it costs a whole timeout.
            ways = sorted([None, *self._others], key=lambda address: address == last)
            for via in ways:
                if await self._use(via):
                    pause, last = 0.25, via
                    break
            else:
                self._settled.set()
                pause = min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _use(self, via: Address | None) -> bool:
        """Connect, and return when the connection ends. False if it never began."""
        closed = asyncio.Event()

        async def on_close() -> None:
            closed.set()

        try:
            # Under the poll's timeout, so that the poll reports this cause and not its own.
            timeout = self._config.timeout * 0.8
            self._client = await nats_client.connect(
                self._target, self._config.nats, timeout, via=via, on_error=self._on_error, on_close=on_close
            )
            await self._prepare(self._client)
        except (ReadError, NatsError, OSError) as error:
            if via is None and isinstance(error, ReadError):
                self._error = error
            await self.drop()
            return False
        except Exception as error:
            # The task must outlive any bug, or the connection would never come back.
            self._failures.note("connection", error)
            self._error = ReadError("internal", "connecting failed inside nats-balance; see the log")
            await self.drop()
            return False
        self._via, self._server_id = via, None
        self._settled.set()
        await closed.wait()
        self._settled.clear()
        self._on_gap()
        self._error = reconnecting()
        self._others = self._learned_over(self._client)
        return True

    def _learned_over(self, client: nats_client.Connection) -> list[Address]:
        found = client.other_servers
        if self._via:
            found.append(self._via)
        return list(dict.fromkeys([*found, *self._learned]))

    def _on_error(self, error: Exception) -> None:
        if "permissions violation" not in str(error):
            self._on_gap()
            # The library also reports here what our own callbacks raise.
            if not isinstance(error, NatsError | OSError):
                self._failures.note("subscription", error)

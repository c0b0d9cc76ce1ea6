"""Keeps a connection to the system account open, for ever."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from nats.aio.client import Client
from nats.errors import Error as NatsError

from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address
from nats_balance.sources import nats_client
from nats_balance.sources.errors import ReadError

_LONGEST_PAUSE = 5


class Link:
    def __init__(
        self,
        target: Target,
        config: Config,
        prepare: Callable[[Client], Awaitable[None]],
        on_gap: Callable[[], None],
    ) -> None:
        self._target, self._config, self._prepare, self._on_gap = target, config, prepare, on_gap
        self._client: Client | None = None
        self._error = ReadError("connect", "the connection was lost; reconnecting")
        self._others: list[Address] = []
        self._settled = asyncio.Event()
        """Clear during the first attempts after a start or a loss, which a poll waits for."""
        self.denied: list[str] = []
        """What the server refused on this connection, in its words."""
        self._task = asyncio.create_task(self._stay_connected())

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None or not self._client.is_connected:
            self._on_gap()
            raise ReadError(self._error.reason, str(self._error))
        return self._client

    async def drop(self) -> None:
        """Give up a connection that looks alive but is of no use."""
        if self._client:
            await nats_client.close(self._client)

    async def close(self) -> None:
        # On Python 3.11, the client's use of wait_for can swallow a cancellation.
        while self._task.cancel():
            await asyncio.wait([self._task], timeout=0.1)
        await self.drop()

    async def _stay_connected(self) -> None:
        pause, last = 0.25, None
        while True:
            # The server that just failed goes last: if it is frozen, trying it costs a whole timeout.
            for via in sorted(
                [None, *self._others], key=lambda address: bool(self._others) and address == last
            ):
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

        self.denied = []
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
        self._settled.set()
        await closed.wait()
        self._settled.clear()
        self._on_gap()
        self._error = ReadError("connect", "the connection was lost; reconnecting")
        found = [
            Address(url.hostname, url.port)
            for url in self._client.discovered_servers
            if url.hostname and url.port
        ]
        self._others = list(dict.fromkeys([*found, *([via] if via else [])]))
        return True

    def _on_error(self, error: Exception) -> None:
        text = str(error).removeprefix("nats: ")
        if "permissions violation" not in text:
            self._on_gap()
        elif len(self.denied) < 100:
            self.denied.append(text)

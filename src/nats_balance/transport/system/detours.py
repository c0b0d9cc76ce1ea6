"""Brief extra connections into one cluster, for when a server that relays our requests may be the fault."""

import asyncio
import contextlib
import random
from typing import NamedTuple

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client

_WAYS = 2
"""One of them may be the server at fault."""


class _Entrance(NamedTuple):
    target: Target
    via: Address | None = None


class Detours:
    def __init__(self, target: Target, config: Config) -> None:
        self._target, self._config = target, config
        # For a cluster that advertises no addresses.
        self._entrances = [
            _Entrance(other) for other in config.targets if other.is_system_account and other != target
        ]
        self._connections: list[asyncio.Task[Client | None]] = []
        self._in_use = False

    def learn(self, addresses: list[Address]) -> None:
        # A server that is cut off names only itself, just when the others are needed.
        if len(addresses) >= _WAYS:
            self._entrances = [_Entrance(self._target, address) for address in addresses]

    async def request(self, subject: str, body: bytes, headers: dict[str, str] | None) -> Msg:
        """The first reply over any of them."""
        self._in_use = True
        if not self._connections:
            chosen = random.sample(self._entrances, min(_WAYS, len(self._entrances)))
            self._connections = [asyncio.create_task(self._connect(entrance)) for entrance in chosen]

        async def ask(connection: asyncio.Task[Client | None]) -> Msg | None:
            with contextlib.suppress(nats.errors.Error, OSError):
                if client := await asyncio.shield(connection):
                    return await client.request(subject, body, self._config.timeout, headers=headers)
            return None

        requests = [asyncio.create_task(ask(connection)) for connection in self._connections]
        try:
            for request in asyncio.as_completed(requests):
                if message := await request:
                    return message
        finally:
            for pending in requests:
                pending.cancel()
        raise ReadError("connect", "no other server of the cluster can be reached")

    async def close_if_idle(self) -> None:
        """Those that nothing has used since the last call."""
        was_in_use, self._in_use = self._in_use, False
        if not was_in_use:
            await self.close()

    async def close(self) -> None:
        connections, self._connections = self._connections, []
        for connection in connections:
            connection.cancel()
        for client in await asyncio.gather(*connections, return_exceptions=True):
            if isinstance(client, Client):
                await nats_client.close(client)

    async def _connect(self, entrance: _Entrance) -> Client | None:
        try:
            return await nats_client.connect(
                entrance.target, self._config.nats, self._config.timeout, via=entrance.via
            )
        except ReadError:
            return None

"""The connection of the account whose stream is being worked on."""

from typing import Self

from nats_balance.model.snapshot import Asset
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client
from nats_balance.transport.system.stream_api import StreamApi


class Logins:
    """It keeps one connection at a time. Leaving its block closes that."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._account = ""
        self._client: nats_client.Connection | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    async def api(self, stream: Asset) -> StreamApi:
        """Raises ReadError."""
        reader, login = self._reader, self._reader.config.accounts.get(stream.account)
        if login is None or not login.url:
            raise ReadError("auth", f"account {stream.account} has no login; give one with --account")
        if not (self._client and self._client.is_connected and self._account == stream.account):
            await self._disconnect()
            self._client = await reader.connector.connect(login, reader.config.timeout)
            self._account = stream.account
        # A permission may have been given since.
        self._client.refusals.clear()
        return StreamApi(
            self._client, login.api(stream.domain), stream.stream, reader.config.timeout, reader.clock
        )

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            await nats_client.close(client)

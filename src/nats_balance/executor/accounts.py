"""Each account's own connection."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass

from nats_balance.config.access import AccountLogin
from nats_balance.config.values import ConfigError
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Server
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client


@dataclass(frozen=True)
class AccountConnection:
    client: nats_client.Connection
    login: AccountLogin


async def server_behind(login: AccountLogin, servers: Iterable[Server], reader: Reader) -> Server | None:
    """Return the server that a login's URL leads to. None if it is not one of `servers`."""
    assert login.url
    try:
        found = await reader.connector.server_id(login, reader.config.timeout)
    except ReadError as error:
        raise StopError(f"the server at {login.url.label} did not say who it is: {error}") from None
    return next((server for server in servers if server.id == found), None)


@contextlib.asynccontextmanager
async def connections(
    logins: Mapping[str, AccountLogin], accounts: Iterable[str], reader: Reader
) -> AsyncIterator[dict[str, AccountConnection]]:
    """Open a connection for each account first, so that a wrong password shows before anything has moved."""
    opened: dict[str, AccountConnection] = {}
    try:
        for account in accounts:
            login = logins[account]
            try:
                opened[account] = AccountConnection(
                    await reader.connector.connect(login, reader.config.timeout), login
                )
            except ReadError as error:
                raise ConfigError(f"account {account}: {error}") from None
        yield opened
    finally:
        for connection in opened.values():
            await nats_client.close(connection.client)

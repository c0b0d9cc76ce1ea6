"""Each account's own connection."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import replace

from nats.aio.client import Client

from nats_balance.config.access import AccountLogin, parse_client_url
from nats_balance.config.values import ConfigError
from nats_balance.sources import nats_client
from nats_balance.sources.errors import ReadError


def account_logins(configured: Mapping[str, AccountLogin], flags: Sequence[str]) -> dict[str, AccountLogin]:
    """A flag sets an account's URL, and keeps the rest of what the config says about it."""
    logins = dict(configured)
    for flag in flags:
        account, _, url = flag.partition("=")
        try:
            if not account or not url or "://" in account:
                raise ValueError("expected ID=URL")
            logins[account] = replace(logins.get(account, AccountLogin()), url=parse_client_url(url))
        except ValueError as error:
            raise ConfigError(f"--account: {error}") from None
    for account, login in logins.items():
        if not login.url:
            raise ConfigError(f"accounts.{account}: url is missing")
    return logins


@contextlib.asynccontextmanager
async def connections(
    logins: Mapping[str, AccountLogin], accounts: Iterable[str], timeout: float
) -> AsyncIterator[dict[str, Client]]:
    """All are opened first, so that a wrong password shows before anything has moved."""
    clients: dict[str, Client] = {}
    try:
        for account in accounts:
            login = logins[account]
            assert login.url
            try:
                clients[account] = await nats_client.connect(login.url, login, timeout)
            except ReadError as error:
                raise ConfigError(f"account {account}: {error}") from None
        yield clients
    finally:
        for client in clients.values():
            await nats_client.close(client)

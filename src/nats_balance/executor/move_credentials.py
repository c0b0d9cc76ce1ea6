"""Finds, for each account, a login that may move its streams."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from nats.aio.client import Client

from nats_balance.config.access import AccountLogin
from nats_balance.config.values import ConfigError
from nats_balance.executor.accounts import server_behind
from nats_balance.executor.api import Reply, request
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client

_NO_SUCH_SERVER = "nats-balance asks whether it may"
"""A move from this server is refused, and only a user who may ask for moves is told so."""
_UNKNOWN_SERVER = 10044

Account = tuple[str, str]
"""Its domain and its id."""


@dataclass(frozen=True)
class _Access:
    login: AccountLogin
    api: str


class MoveCredentials:
    """The logins for the servers of the reader's latest state. Leaving its block closes the connections."""

    def __init__(self, reader: Reader) -> None:
        config = reader.config
        self._reader, self._config, self._logins = reader, config, config.accounts
        self._snapshot = reader.latest.snapshot
        self._targets = [
            AccountLogin(url=url).with_credentials(config.nats)
            for url in config.targets
            if url.is_system_account
        ]
        if config.context:
            # Its URLs are ways into one cluster, and any of them may be down.
            self._targets = [replace(self._targets[0], fallback_urls=config.targets[1:])]
        self._access: dict[Account, _Access] = {}
        self._refused: set[tuple[Account, AccountLogin]] = set()
        self._useless: set[tuple[str, AccountLogin]] = set()
        """By domain, system logins that were refused and never accepted."""
        self.problems: list[str] = []
        self._clients: dict[AccountLogin, Client] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._clients:
            await nats_client.close(self._clients.popitem()[1])

    def may_be_allowed(self, stream: Asset) -> bool:
        return _account(stream) in self._access or bool(self._untried(_account(stream)))

    def system_login(self, domain: str) -> AccountLogin | None:
        return next(iter(self._system_logins(domain)), None)

    async def find_logins(self, streams: Iterable[Asset]) -> None:
        """Try the logins until `may_be_allowed` is certain for these streams."""
        waiting = {_account(stream): stream for stream in streams}
        while waiting := {
            account: stream
            for account, stream in waiting.items()
            if account not in self._access and self._untried(account)
        }:
            login = self._untried(min(waiting))[0]
            await self._try(
                login, [stream for own, stream in waiting.items() if self._untried(own)[0] == login]
            )

    async def ask(self, stream: Asset, verb: str, body: object = None) -> Reply | None:
        return await self._ask(self._access[_account(stream)], stream, verb, body)

    def _system_logins(self, domain: str) -> list[AccountLogin]:
        system = next(own.system_account for own in self._snapshot.domains if own.name == domain)
        logins = filter(None, [self._logins.get(system), *self._targets])
        return [login for login in logins if (domain, login) not in self._useless]

    def _untried(self, account: Account) -> list[AccountLogin]:
        domain, name = account
        logins = filter(None, [*self._system_logins(domain), self._logins.get(name)])
        return [login for login in logins if (account, login) not in self._refused]

    async def _try(self, login: AccountLogin, streams: list[Asset]) -> None:
        assert login.url
        await self._client(login)
        # Another system may have streams and servers of the same names.
        server = await server_behind(login, self._snapshot.servers, self._reader)
        if server is None:
            self.problems.append(f"{login.url.label} leads to a server that is not among those polled.")

        async def try_stream(stream: Asset) -> _Access | None:
            if server is None or (server.domain != stream.domain and not stream.domain):
                return None
            access = _Access(
                login, "$JS.API" if server.domain == stream.domain else f"$JS.{stream.domain}.API"
            )
            reply = await self._ask(access, stream, "MOVE", {"server": _NO_SUCH_SERVER})
            if reply and reply.error and reply.error.err_code == _UNKNOWN_SERVER:
                return access
            assert login.url
            subject = f"{access.api}.ACCOUNT.STREAM.MOVE.{stream.account}.*"
            self.problems.append(f"The user at {login.url.label} got no answer on {subject}.")
            return None

        for stream, access in zip(streams, await asyncio.gather(*map(try_stream, streams)), strict=True):
            if access:
                self._access[_account(stream)] = access
            else:
                self._refused.add((_account(stream), login))
        accepted = {domain for (domain, _), access in self._access.items() if access.login == login}
        self._useless |= {(stream.domain, login) for stream in streams if stream.domain not in accepted}

    async def _ask(self, access: _Access, stream: Asset, verb: str, body: object) -> Reply | None:
        try:
            client = await self._client(access.login)
        except ConfigError as error:
            raise StopError(str(error)) from None
        subject = f"{access.api}.ACCOUNT.STREAM.{verb}.{stream.account}.{stream.stream}"
        return await request(client, subject, body, self._config.timeout)

    async def _client(self, login: AccountLogin) -> Client:
        assert login.url
        if login not in self._clients or not self._clients[login].is_connected:
            try:
                self._clients[login] = await self._reader.connector.connect(login, self._config.timeout)
            except ReadError as error:
                raise ConfigError(f"{login.url.label}: {error}") from None
        return self._clients[login]


def _account(stream: Asset) -> Account:
    return stream.domain, stream.account

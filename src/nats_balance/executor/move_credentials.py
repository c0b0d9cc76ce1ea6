"""Finds, for each account, a login that may move its streams."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from nats_balance.config.access import AccountLogin
from nats_balance.config.accounts import system_logins
from nats_balance.config.values import ConfigError
from nats_balance.executor.accounts import server_behind
from nats_balance.executor.api import NotPermittedError, Reply, request
from nats_balance.executor.tasks import StopError
from nats_balance.model.evidence import Account
from nats_balance.model.snapshot import Asset
from nats_balance.reader.reader import Reader
from nats_balance.transport import api_errors
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system import nats_client

_NO_SUCH_SERVER = "nats-balance asks whether it may"
"""A move from this server is refused, and only a user who may ask for moves is told so."""
_NO_SUCH_STREAM = "nats-balance/asks-whether-it-may"
"""No stream's name can have a slash."""
_ONLY_FOR_WHO_MAY = (api_errors.NO_SUCH_SERVER, api_errors.NO_SUCH_STREAM)
_TRY_SECONDS = 2
"""The meta leader does not answer a user of another account at all."""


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
        self._access: dict[Account, _Access] = {}
        self._refused: set[tuple[Account, AccountLogin]] = set()
        self._useless: set[tuple[str, AccountLogin]] = set()
        """By domain, system logins that were refused and never accepted."""
        self.problems: list[str] = []
        """Why logins may not move streams."""
        self.warnings: list[str] = []
        """About logins that may."""
        self._clients: dict[AccountLogin, nats_client.Connection] = {}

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
        return await self._ask(self._access[_account(stream)], stream, verb, body, self._config.timeout)

    def _system_logins(self, domain: str) -> list[AccountLogin]:
        system = next(own.system_account for own in self._snapshot.domains if own.name == domain)
        logins = system_logins(self._config, system)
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
            return access if await self._may_move(access, stream) else None

        for stream, access in zip(streams, await asyncio.gather(*map(try_stream, streams)), strict=True):
            if access:
                self._access[_account(stream)] = access
            else:
                self._refused.add((_account(stream), login))
        accepted = {domain for (domain, _), access in self._access.items() if access.login == login}
        self._useless |= {(stream.domain, login) for stream in streams if stream.domain not in accepted}

    async def _may_move(self, access: _Access, stream: Asset) -> bool:
        assert access.login.url
        who, timeout = f"The user at {access.login.url.label}", min(self._config.timeout, _TRY_SECONDS)
        try:
            reply = await self._ask(access, stream, "MOVE", {"server": _NO_SUCH_SERVER}, timeout)
        except NotPermittedError as error:
            self.problems.append(f"{who} may not move streams ({error}).")
            return False
        if not (reply and reply.error and reply.error.err_code in _ONLY_FOR_WHO_MAY):
            self.problems.append(f"{who} got no answer on {_pattern(access, stream, 'MOVE')}.")
            return False
        try:
            await self._ask(
                access, Asset(stream.domain, stream.account, _NO_SUCH_STREAM), "CANCEL_MOVE", None, timeout
            )
        except NotPermittedError as error:
            self.warnings.append(f"{who} could not cancel a move that goes wrong ({error}).")
        return True

    async def _ask(
        self, access: _Access, stream: Asset, verb: str, body: object, timeout: float
    ) -> Reply | None:
        try:
            client = await self._client(access.login)
        except ConfigError as error:
            raise StopError(str(error)) from None
        pattern = _pattern(access, stream, verb)
        return await request(client, pattern.removesuffix("*") + stream.stream, body, timeout, pattern)

    async def _client(self, login: AccountLogin) -> nats_client.Connection:
        assert login.url
        if login not in self._clients or not self._clients[login].is_connected:
            try:
                self._clients[login] = await self._reader.connector.connect(login, self._config.timeout)
            except ReadError as error:
                raise ConfigError(f"{login.url.label}: {error}") from None
        return self._clients[login]


def _pattern(access: _Access, stream: Asset, verb: str) -> str:
    return f"{access.api}.ACCOUNT.STREAM.{verb}.{stream.account}.*"


def _account(stream: Asset) -> Account:
    return stream.domain, stream.account

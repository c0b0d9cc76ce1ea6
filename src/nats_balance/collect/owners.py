"""Asks each account's owner for its streams. Nothing else lists those of a server that is down."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import msgspec
import nats.errors
from nats.aio.client import Client

from nats_balance.config.access import AccountLogin
from nats_balance.config.schema import Config
from nats_balance.reconcile.reconciler import OwnedStreams
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import wire
from nats_balance.transport.connector import Connector
from nats_balance.transport.errors import ReadError, within
from nats_balance.transport.system import nats_client


class _Reply(msgspec.Struct):
    error: wire.ApiError | None = None


class _Info(_Reply):
    domain: str = ""


class _Names(_Reply):
    total: int = 0
    streams: list[str] | None = None


R = TypeVar("R", bound=_Reply)


async def read_owned_streams(
    config: Config, connector: Connector, domains: Iterable[str], views: Iterable[ServerView]
) -> tuple[OwnedStreams, list[str]]:
    """The lists, and a notice for each that could not be had."""
    visible: dict[tuple[str, str], set[str]] = defaultdict(set)
    owners = {account: login for account, login in config.accounts.items() if login.url}
    for view in views:
        # Its login is for the meta group, and it has no streams.
        owners.pop(view.system_account, None)
        for stream in view.streams:
            visible[stream.asset.domain, stream.asset.account].add(stream.asset.stream)
    owned: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
    notices = []
    in_flight = asyncio.Semaphore(config.limits.requests_in_flight)

    async def read(domain: str, account: str, login: AccountLogin) -> None:
        try:
            async with in_flight:
                names = await within(config.timeout, _stream_names(connector, login, domain, config.timeout))
            if names is None:
                return
            _require_own_account(names, visible.get((domain, account), set()), visible.values())
        except ReadError as error:
            notices.append(f"The streams of account {account} cannot be listed: {error}.")
        else:
            owned[domain][account] = frozenset(name for name in names if config.filters.admits(account, name))

    await asyncio.gather(*(read(domain, *entry) for domain in domains for entry in owners.items()))
    return owned, sorted(set(notices))


def _require_own_account(names: set[str], own: set[str], everyones: Iterable[set[str]]) -> None:
    """The request names no account, so wrong credentials would list another's streams as lost."""
    is_anothers = not own and any(other <= names for other in everyones)
    if is_anothers or (own and own.isdisjoint(names)):
        raise ReadError("auth", "its credentials seem to belong to another account")


async def _stream_names(
    connector: Connector, login: AccountLogin, domain: str, timeout: float
) -> set[str] | None:
    """None if its API prefix leads to another domain."""
    client = await connector.connect(login, timeout)
    api = login.api(domain)
    try:
        if login.api_prefix and (await _ask(client, f"{api}.INFO", b"", _Info, timeout / 2)).domain != domain:
            return None
        names: list[str] = []
        while True:
            body = msgspec.json.encode({"offset": len(names)})
            page = await _ask(client, f"{api}.STREAM.NAMES", body, _Names, timeout / 2)
            names += page.streams or ()
            if len(names) >= page.total or not page.streams:
                return set(names)
    finally:
        await nats_client.close(client)


async def _ask(client: Client, subject: str, body: bytes, layout: type[R], timeout: float) -> R:
    try:
        reply = await client.request(subject, body, timeout)
    except (nats.errors.Error, OSError):
        raise ReadError(
            "timeout", f"no answer; it needs a meta leader, and a user who may publish to {subject}"
        ) from None
    page = wire.decode(reply.data, layout, "the list of streams")
    if page.error:
        raise ReadError("bad_reply", page.error.description)
    return page

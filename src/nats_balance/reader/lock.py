"""A lock that keeps runs apart. It is a subscription, so it stores nothing and ends with its run.

Each run subscribes in a queue group of its own, and then reads every server's /subsz. That lists the runs of
all accounts, and of two runs at least one sees the other.
"""

import asyncio
import contextlib
import secrets
from typing import NamedTuple

import nats.errors

from nats_balance.collect.unread import why_unread
from nats_balance.model.snapshot import ServerName
from nats_balance.reader.reader import Reader
from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within
from nats_balance.transport.system.nats_client import Connection

FOR_CHANGES = "$NATS_BALANCE.LOCK"
FOR_VERIFYING = "$NATS_BALANCE.VERIFY"
"""The exporters' own, so that they hold up no operation."""
_LOOK_AGAIN_SECONDS = 0.2


class LockHeldError(Exception):
    """Another run has the lock; the message says where it is connected."""


class NoLockError(Exception):
    """This login cannot take the lock; the message says why."""


class Claim(NamedTuple):
    run: str
    server: str
    account: str
    connection_id: int

    def as_error(self) -> LockHeldError:
        return LockHeldError(
            f"another run holds the lock. It is connection {self.connection_id} on {self.server}, in account "
            f"{self.account or '$G'}. Wait until it ends, or end it"
        )


class Lock:
    def __init__(self, reader: Reader, subject: str) -> None:
        """The reader must have polled."""
        self._reader, self._subject = reader, subject
        # The time comes first, so that a newcomer gives way at once.
        self.run = f"{int(reader.clock.wall() * 1000):012x}-{secrets.token_hex(4)}"
        # It also lists every subscription to `>`.
        self._page = pages.SUBSCRIPTIONS.narrowed(test=subject, limit=100_000)
        self.why_partial = ""
        """Why some server's subscriptions were not read the last time."""
        self._failure = ""
        """The same, where that was no refusal, and so may pass."""
        self._servers: set[ServerName] = set()

    async def claim(self, client: Connection) -> None:
        """Subscribe, and raise NoLockError if the servers do not show that."""
        try:
            await client.subscribe(self._subject, queue=self.run)
        except (nats.errors.Error, OSError):
            raise NoLockError("the connection was lost") from None
        # The server has dealt with the subscription by the second answer, which cannot overtake it.
        if not (await is_alive(client, self._reader) and await is_alive(client, self._reader)):
            raise NoLockError("the connection was lost")
        if client.may_not_subscribe(self._subject):
            raise NoLockError(f"allow its user to subscribe to {self._subject}")
        if all(claim.run != self.run for claim in await self._claims()) and not self._failure:
            raise NoLockError(self.why_partial or "its login leads to a server that is not polled")

    async def require_no_other_run(self) -> None:
        """Raise LockHeldError unless every other run gives way, as the later of two that meet does."""
        clock = self._reader.clock
        deadline = clock.now() + self._reader.config.timeout
        while (others := [own for own in await self._claims() if own.run != self.run]) or self._failure:
            if others and (min(others).run < self.run or clock.now() > deadline):
                raise min(others).as_error()
            if clock.now() > deadline:
                raise LockHeldError(f"another run may hold the lock, which cannot be read ({self._failure})")
            await clock.sleep(_LOOK_AGAIN_SECONDS)

    async def look_at_new_servers(self) -> None:
        """Raise LockHeldError for a run on a server that did not answer when the lock was taken."""
        if self._reader.answering_servers - self._servers:
            await self.require_no_other_run()

    async def _claims(self) -> list[Claim]:
        self._servers, self.why_partial, self._failure = self._reader.answering_servers, "", ""
        found = await self._reader.ask_each_server(self._claims_on)
        return [claim for claims in found for claim in claims]

    async def _claims_on(self, server: str, endpoint: Endpoint) -> list[Claim]:
        try:
            reply = await within(self._reader.config.timeout, read_page(endpoint, self._page))
        except ReadError as error:
            unread = why_unread(error, self._page)
            self.why_partial = f"{server}: {unread.why}"
            if not unread.refused:
                self._failure = self.why_partial
            return []
        return [
            Claim(found.qgroup, server, found.account, found.cid)
            for found in reply.subscriptions_list or ()
            if found.subject == self._subject and found.qgroup
        ]


async def is_alive(client: Connection, reader: Reader) -> bool:
    """Whether the server still answers on this connection, and so still has its subscriptions."""
    with contextlib.suppress(nats.errors.Error, OSError):
        # Shielded, because on Python 3.11 the client can swallow the cancellation that Ctrl-C sends.
        await asyncio.shield(client.flush(int(reader.config.timeout) + 1))
        return client.is_connected
    return False

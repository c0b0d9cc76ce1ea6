"""Finds out which servers the system account reaches."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from nats.aio.client import Client
from nats.aio.msg import Msg

from nats_balance.common.clock import Clock
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.pages import IDENTITY, Page
from nats_balance.transport.system.envelope import GZIP

_PING = "$SYS.REQ.SERVER.PING.VARZ"
_NO_RESPONDERS = "503"
_FIRST_ROLL_CALL, _ROLL_CALL, _ROLL_CALL_WITH_ABSENTEES = 0.5, 0.05, 2

Unpack = Callable[[Msg, Page[wire.Varz]], AsyncGenerator[wire.Varz]]


class RollCall:
    def __init__(self, timeout: float, clock: Clock, unpack: Unpack) -> None:
        self._timeout, self._clock, self._unpack = timeout, clock, unpack
        self.servers: dict[str, wire.Varz] = {}
        """Every server that has answered, by id, until it is known to be gone."""
        self.error: ReadError | None = None
        """Why an answer was left out, for the caller to take."""
        self._answers: asyncio.Queue[Msg] = asyncio.Queue()
        self._reply_to = ""

    async def subscribe(self, client: Client) -> None:
        self._reply_to = client.new_inbox()
        await client.subscribe(self._reply_to, cb=self._answers.put)

    async def call(self, client: Client, raise_if_denied: Callable[[str], None]) -> bool:
        """Nobody says how many servers will answer, so wait for the meta group's size and then for quiet.

        False if none has answered.
        """
        began, timeout = self._clock.now(), self._timeout / 2
        quiet = _ROLL_CALL if self.servers else _FIRST_ROLL_CALL
        wait_for_absentees = _ROLL_CALL if self.servers else _ROLL_CALL_WITH_ABSENTEES
        await client.publish(_PING, b"", reply=self._reply_to, headers=GZIP)
        present: set[str] = set()
        enrolled_before = set(self.servers)
        expected = 1
        while (waited := self._clock.now() - began) < timeout:
            try:
                async with asyncio.timeout(min(quiet, timeout)):
                    message = await self._answers.get()
            except TimeoutError:
                raise_if_denied(_PING)
                if (
                    len(present) >= expected
                    or (present and waited > wait_for_absentees)
                    or not client.is_connected
                ):
                    break
                continue
            if message.headers and message.headers.get("Status") == _NO_RESPONDERS:
                raise ReadError(
                    "permission", "no server answers system requests: this user is not in the system account"
                )
            try:
                (varz,) = [part async for part in self._unpack(message, IDENTITY)]
            except ReadError as error:
                self.error = ReadError(error.reason, f"an answer to the ping was left out: {error}")
            else:
                self._enrol(varz, present)
                if varz.jetstream.meta:
                    expected = max(expected, varz.jetstream.meta.cluster_size)
        raise_if_denied(_PING)
        unnamed = {server_id for server_id, varz in self.servers.items() if varz.server_name == server_id}
        if unnamed - enrolled_before:
            # The new one is likely an absent one after a restart, and should get its address.
            self.servers = {key: varz for key, varz in self.servers.items() if key not in unnamed - present}
        return bool(present)

    def _enrol(self, varz: wire.Varz, present: set[str]) -> None:
        if not varz.server_id.isalnum():
            return
        if varz.server_id not in self.servers:
            # Its name under another id is its life before a restart; a true twin enrols again.
            for server_id, known in list(self.servers.items()):
                same_name = known.server_name == varz.server_name and known.cluster.name == varz.cluster.name
                if same_name and server_id not in present:
                    del self.servers[server_id]
        self.servers[varz.server_id] = varz
        present.add(varz.server_id)

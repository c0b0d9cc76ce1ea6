"""Reads every server through the system account."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.sources import wire
from nats_balance.sources.advisories import SUBJECTS, AdvisoryInbox
from nats_balance.sources.endpoint import Document, Endpoint, Page, Query, Traffic
from nats_balance.sources.envelope import unpack
from nats_balance.sources.errors import NoSuchPageError, ReadError
from nats_balance.sources.link import Link

# Without gzip, a reply above the server's max_pending disconnects us as a slow consumer.
_GZIP = {"Accept-Encoding": "gzip"}
_OPTION_NAMES = {"consumers": "consumer", "acc": "account"}
_PING = "$SYS.REQ.SERVER.PING.VARZ"
_NO_RESPONDERS = "503"
_FIRST_ROLL_CALL, _ROLL_CALL, _ROLL_CALL_WITH_ABSENTEES = 0.5, 0.05, 2


@dataclass(frozen=True)
class SystemEndpoint:
    source: "SystemSource"
    server_id: str
    address: str
    guessed = False

    def get(self, page: Page, query: Query) -> AsyncGenerator[Document]:
        return self.source.get(self.server_id, page, query)

    async def neighbours(self) -> Sequence[Endpoint]:
        return ()


class SystemSource:
    def __init__(self, target: Target, config: Config, traffic: Traffic, inbox: AdvisoryInbox | None) -> None:
        self.target = target
        self._config, self._traffic, self._inbox = config, traffic, inbox
        self._link = Link(target, config, self._subscribe, inbox.note_gap if inbox else lambda: None)
        self._roll: dict[str, wire.Varz] = {}
        """Every server that has answered a ping, by id, until it is known to be gone."""
        self._answers: asyncio.Queue[Msg] = asyncio.Queue()
        self._reply_to = ""
        self._unzipping = asyncio.Lock()

    async def endpoints(self) -> Sequence[Endpoint]:
        try:
            await self._call_roll(await self._link.client())
        except (nats.errors.Error, OSError):
            raise ReadError("connect", "the connection was lost; reconnecting") from None
        endpoints: dict[str, Endpoint] = {}
        for server_id, varz in self._roll.items():
            address = varz.server_name if varz.server_name != server_id else "unnamed"
            while address in endpoints:
                address += "+"
            endpoints[address] = SystemEndpoint(self, server_id, address)
        return list(endpoints.values())

    async def close(self) -> None:
        await self._link.close()

    async def get(self, server_id: str, page: Page, query: Query) -> AsyncGenerator[Document]:
        message = await self._request(server_id, page, query)
        # One huge account cannot be cut, so only one reply is unzipped at a time.
        async with self._unzipping, contextlib.aclosing(self._unpack(message, page)) as documents:
            async for document in documents:
                yield document

    def _unpack(self, message: Msg, page: Page) -> AsyncGenerator[Document]:
        self._traffic.bytes += len(message.data)
        return unpack(message, page, self._config.limits.reply_bytes)

    async def _request(self, server_id: str, page: Page, query: Query) -> Msg:
        subject = f"$SYS.REQ.SERVER.{server_id}.{page.upper()}"
        options = msgspec.json.encode({_OPTION_NAMES.get(key, key): value for key, value in query.items()})
        client = await self._link.client()
        self._traffic.requests += 1
        request = asyncio.create_task(
            client.request(subject, options, self._config.timeout + 1, headers=_GZIP)
        )
        try:
            # Neither a refusal nor a lost connection ends the request, so look for them meanwhile.
            while not (await asyncio.wait([request], timeout=0.1))[0]:
                self._raise_if_denied(subject)
                if not client.is_connected:
                    raise nats.errors.ConnectionClosedError
            return request.result()
        except nats.errors.NoRespondersError:
            if page == "raftz":
                raise NoSuchPageError("bad_reply", "this server has no RAFTZ") from None
            self._roll.pop(server_id, None)
            raise ReadError("connect", "it has left the system") from None
        except (nats.errors.Error, OSError):
            raise ReadError("connect", "the connection was lost; reconnecting") from None
        finally:
            request.cancel()

    async def _subscribe(self, client: Client) -> None:
        async def on_answer(message: Msg) -> None:
            self._answers.put_nowait(message)

        async def on_advisory(message: Msg) -> None:
            if self._inbox:
                self._inbox.receive(message.data)

        self._reply_to = client.new_inbox()
        await client.subscribe(self._reply_to, cb=on_answer)
        for subject in SUBJECTS if self._inbox else ():
            await client.subscribe(subject, cb=on_advisory)
        await client.flush(int(self._config.timeout) + 1)

    async def _call_roll(self, client: Client) -> None:
        """Nobody says how many servers will answer, so wait for the meta group's size and then for quiet."""
        loop = asyncio.get_running_loop()
        began, patience = loop.time(), self._config.timeout / 2
        quiet, absentees = (
            (_ROLL_CALL, _ROLL_CALL) if self._roll else (_FIRST_ROLL_CALL, _ROLL_CALL_WITH_ABSENTEES)
        )
        self._traffic.requests += 1
        await client.publish(_PING, b"", reply=self._reply_to, headers=_GZIP)
        present: set[str] = set()
        expected = 1
        while (waited := loop.time() - began) < patience:
            try:
                async with asyncio.timeout(min(quiet, patience)):
                    message = await self._answers.get()
            except TimeoutError:
                self._raise_if_denied(_PING)
                if len(present) >= expected or (present and waited > absentees) or not client.is_connected:
                    break
                continue
            if message.headers and message.headers.get("Status") == _NO_RESPONDERS:
                raise ReadError(
                    "permission", "no server answers system requests: this user is not in the system account"
                )
            with contextlib.suppress(ReadError):
                (document,) = [document async for document in self._unpack(message, "varz")]
                varz = wire.decode(document, wire.Varz, "VARZ")
                self._enrol(varz, present)
                expected = max(expected, varz.jetstream.meta.cluster_size if varz.jetstream.meta else 0)
        self._raise_if_denied(_PING)
        if not present:
            await self._link.drop()
            raise ReadError(
                "timeout",
                (
                    "no server answered the system ping; if this lasts, check "
                    "that the user is in the system account"
                ),
            )

    def _enrol(self, varz: wire.Varz, present: set[str]) -> None:
        if not varz.server_id.isalnum():
            return
        if varz.server_id not in self._roll:
            # Its name under another id is its life before a restart; a true twin enrols again.
            for server_id, known in list(self._roll.items()):
                if (known.server_name, known.cluster.name) == (
                    varz.server_name,
                    varz.cluster.name,
                ) and server_id not in present:
                    del self._roll[server_id]
        self._roll[varz.server_id] = varz
        present.add(varz.server_id)

    def _raise_if_denied(self, subject: str) -> None:
        for refusal in self._link.denied:
            if f'"{subject.lower()}"' in refusal or ("subscription" in refusal and "_inbox" in refusal):
                what = f"publish to {subject}" if "publish" in refusal else "subscribe to _INBOX.>"
                raise ReadError("permission", f"permission denied: allow this user to {what}")

    def deaf(self) -> ReadError | None:
        """Why advisories cannot be had, if the server refused the subscription."""
        for subject in SUBJECTS:
            if any(f'"{subject.lower()}"' in refusal for refusal in self._link.denied):
                return ReadError(
                    "permission",
                    (
                        "permission denied: for exact election counts, allow "
                        f"this user to subscribe to {subject}"
                    ),
                )
        return None

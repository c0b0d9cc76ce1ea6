"""Reads every server through the system account."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.transport.endpoint import Endpoint, Traffic, read_page
from nats_balance.transport.errors import NoSuchPageError, ReadError, reconnecting
from nats_balance.transport.large_replies import LargeReplies
from nats_balance.transport.pages import TOTALS, Page
from nats_balance.transport.system.advisories import SUBJECTS, AdvisoryInbox
from nats_balance.transport.system.detours import Detours
from nats_balance.transport.system.envelope import ENVELOPE, GZIP, unzipped
from nats_balance.transport.system.leaf_links import LeafLinks, island
from nats_balance.transport.system.reconnector import Reconnector, addresses_in
from nats_balance.transport.system.roll_call import RollCall

T = TypeVar("T")
_OPTION_NAMES = {"consumers": "consumer", "acc": "account", "subs": "subscriptions"}
_CONNECTION_STATES: dict[object, int] = {"open": 0, "closed": 1}
_MOST_SERVERS_UNZIPPED = 20
"""Zipping costs a server more than a small reply does, but VARZ grows with the meta group."""


@dataclass(frozen=True)
class SystemEndpoint:
    source: "SystemSource"
    server_id: str
    address: str
    guessed = False

    def get(self, page: Page[T]) -> AsyncGenerator[T]:
        return self.source.get(self.server_id, page)

    async def neighbours(self) -> Sequence[Endpoint]:
        return ()


class SystemSource:
    def __init__(
        self,
        target: Target,
        config: Config,
        traffic: Traffic,
        large_replies: LargeReplies,
        inbox: AdvisoryInbox | None,
        clock: Clock,
        failures: Failures,
    ) -> None:
        self.target = target
        self._config, self._traffic, self._inbox = config, traffic, inbox
        self._clock = clock
        self._reconnector = Reconnector(
            target, config, self._subscribe, inbox.note_gap if inbox else lambda: None, failures
        )
        self._roll_call = RollCall(config.timeout, clock, self._unpack)
        self._large_replies = large_replies
        self._leaf_links = LeafLinks()
        self._detours: dict[str, Detours] = defaultdict(lambda: Detours(target, config))
        """By cluster."""
        self._near: dict[tuple[str, str], str] = {}
        """Ids by cluster and name, of the servers that are behind no leaf link, even off the roll."""
        self._bad_advisory: ReadError | None = None

    async def endpoints(self) -> Sequence[Endpoint]:
        for detours in list(self._detours.values()):
            await detours.close_if_idle()
        try:
            client = await self._reconnector.client()
            self._traffic.requests += 1
            anyone_answered = await self._roll_call.call(client, self._raise_if_denied)
        except (nats.errors.Error, OSError):
            raise reconnecting() from None
        if not anyone_answered:
            await self._reconnector.drop()
            raise ReadError(
                "timeout",
                "no server answered the system ping; if this lasts, "
                "check that the user is in the system account",
            )
        await self._survey()
        endpoints: dict[str, Endpoint] = {}
        for server_id, varz in self._roll_call.servers.items():
            address = varz.server_name if varz.server_name != server_id else "unnamed"
            while address in endpoints:
                address += "+"
            endpoints[address] = SystemEndpoint(self, server_id, address)
        return list(endpoints.values())

    def known_addresses(self) -> list[str]:
        return sorted(map(str, self._reconnector.other_servers))

    def recall(self, addresses: Sequence[str]) -> None:
        self._reconnector.recall(addresses)

    def recalled_endpoints(self) -> Sequence[Endpoint]:
        """None, because the connection itself turns to the recalled addresses."""
        return ()

    async def close(self) -> None:
        for detours in list(self._detours.values()):
            await detours.close()
        await self._reconnector.close()

    async def get(self, server_id: str, page: Page[T]) -> AsyncGenerator[T]:
        if page.lists_streams and self._leaf_links.is_behind_one(server_id):
            message = await self._request_over_leaf_link(server_id, page)
        else:
            message = await self._request(server_id, page)
        async with contextlib.aclosing(self._unpack(message, page)) as parts:
            async for part in parts:
                yield part

    async def _survey(self) -> None:
        """Finds which servers are behind a leaf link, and which others we could connect to."""
        home = next(iter(self._roll_call.servers.values()), None)
        if len({island(varz) for varz in self._roll_call.servers.values()}) > 1:
            home = self._roll_call.servers.get(await self._reconnector.server_id() or "")
        self._leaf_links.survey(self._roll_call.servers, home.server_id if home else None)
        if home:
            # Over TLS, a server before 2.12 does not tell its clients of the others.
            near = [varz for varz in self._roll_call.servers.values() if island(varz) == island(home)]
            self._reconnector.learn(url for varz in near for url in varz.connect_urls or ())
            self._near |= {(varz.cluster.name, varz.server_name): varz.server_id for varz in near}
            for cluster in {varz.cluster.name for varz in near}:
                urls = (
                    url for varz in near if varz.cluster.name == cluster for url in varz.connect_urls or ()
                )
                self._detours[cluster].learn(addresses_in(urls))

    async def _request_over_leaf_link(self, server_id: str, page: Page[Any]) -> Msg:
        totals = await read_page(SystemEndpoint(self, server_id, ""), TOTALS)
        estimate = self._leaf_links.estimate(server_id, page, totals)
        received = None
        try:
            message = await self._request(server_id, page)
            received = len(message.data)
        finally:
            self._leaf_links.note_reply(server_id, page, estimate, received)
        return message

    def _unpack(self, message: Msg, page: Page[T]) -> AsyncGenerator[T]:
        self._traffic.bytes += len(message.data)
        limit = self._config.limits.reply_bytes
        return self._large_replies.decode(unzipped(message, page, limit), page, ENVELOPE, limit)

    async def _request(self, server_id: str, page: Page[Any]) -> Msg:
        subject = f"$SYS.REQ.SERVER.{server_id}.{page.name.upper()}"
        options = _options_of(page)
        if page.optional:
            # Each refusal is a line in the server's log, so one for each connection is enough.
            self._raise_if_denied(f".{page.name.upper()}")
        self._traffic.requests += 1
        headers = GZIP if self._wants_gzip(server_id, page) else None
        if page.detour:
            cluster = next((cluster for (cluster, _), own in self._near.items() if own == server_id), None)
            if cluster is None:
                raise ReadError("connect", "there is no detour to a server behind a leaf link")
            return await self._detours[cluster].request(subject, options, headers)
        client = await self._reconnector.client()
        request = asyncio.create_task(
            client.request(subject, options, self._config.timeout + 1, headers=headers)
        )
        try:
            # Neither a refusal nor a lost connection ends the request, so look for them meanwhile.
            while not (await asyncio.wait([request], timeout=0.1))[0]:
                self._raise_if_denied(subject)
                if not client.is_connected:
                    raise nats.errors.ConnectionClosedError
            return request.result()
        except nats.errors.NoRespondersError:
            if page.optional:
                raise NoSuchPageError("bad_reply", f"this server has no {page.name.upper()}") from None
            if not page.timed:
                self._roll_call.servers.pop(server_id, None)
            raise ReadError("connect", "it has left the system") from None
        except (nats.errors.Error, OSError):
            raise reconnecting() from None
        finally:
            request.cancel()

    def _wants_gzip(self, server_id: str, page: Page[Any]) -> bool:
        is_small = page.timed and len(self._roll_call.servers) <= _MOST_SERVERS_UNZIPPED
        return not is_small or self._leaf_links.is_behind_one(server_id)

    async def _subscribe(self, client: Client) -> None:
        async def on_advisory(message: Msg) -> None:
            assert self._inbox
            try:
                self._inbox.receive(message.data, self._clock.now())
            except ReadError as error:
                self._bad_advisory = error

        await self._roll_call.subscribe(client)
        if self._inbox:
            for subject in SUBJECTS:
                await client.subscribe(subject, cb=on_advisory)
        await client.flush(int(self._config.timeout) + 1)

    def _raise_if_denied(self, subject: str) -> None:
        """`subject` may be the end of one."""
        prefix = self._config.nats.inbox_prefix
        for refusal in self._reconnector.denied:
            if "publish" in refusal and f'{subject.lower()}"' in refusal:
                allowed = f"$SYS.REQ.SERVER.*.{subject.rpartition('.')[2]}"
                raise ReadError("permission", f"permission denied: allow this user to publish to {allowed}")
            if "subscription" in refusal and f'"{prefix.lower()}.' in refusal:
                raise ReadError(
                    "permission",
                    (
                        f"permission denied: allow this user to subscribe to {prefix}.>, or set "
                        "nats.inbox_prefix"
                    ),
                )

    def take_side_errors(self) -> list[ReadError]:
        errors = [self._bad_advisory, self._roll_call.error, self.advisory_error()]
        self._bad_advisory = self._roll_call.error = None
        return [error for error in errors if error]

    def hears_advisories(self) -> bool:
        return not self.advisory_error()

    def advisory_error(self) -> ReadError | None:
        """Why advisories cannot be had, if the server refused the subscription."""
        for subject in SUBJECTS:
            if any(f'"{subject.lower()}"' in refusal for refusal in self._reconnector.denied):
                return ReadError(
                    "permission",
                    (
                        "permission denied: for exact election counts, allow "
                        f"this user to subscribe to {subject}"
                    ),
                )
        return None


def _options_of(page: Page[Any]) -> bytes:
    options = {_OPTION_NAMES.get(key, key): value for key, value in page.query.items()}
    if "state" in options:
        options["state"] = _CONNECTION_STATES[options["state"]]
    return msgspec.json.encode(options)

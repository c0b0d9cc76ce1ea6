"""The requests with which an account's owner reads one stream, and changes its number of replicas."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from nats_balance.common.clock import Clock
from nats_balance.transport import api_errors, wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.nats_client import Connection

ELECTION_SECONDS = 20
"""The longest that a group is given to elect a leader."""
_LONGEST_TRY = 2
"""A group without a leader does not answer, so a request is repeated soon."""
_PAUSE_BETWEEN_TRIES = 0.1
_NOT_NOW = (api_errors.UNAVAILABLE, *api_errors.NOT_THE_LEADER, *api_errors.OFFLINE)

Config = dict[str, Any]
"""Whole, because an update must hand back the fields that we do not know."""


class RefusalError(ReadError):
    """The server has answered with an error."""

    def __init__(self, error: wire.ApiError) -> None:
        super().__init__("bad_reply", f"the server says: {error.description}")
        self.code = error.err_code


class _Lost(Struct):
    msgs: list[int] | None = None


class State(Struct):
    messages: int = 0
    bytes: int = 0
    first_seq: int = 0
    last_seq: int = 0
    consumer_count: int = 0
    deleted: list[int] | None = None
    lost: _Lost | None = None
    """What the server has found corrupt since it started, and no longer counts."""

    @property
    def holes(self) -> int:
        return self.last_seq + 1 - self.first_seq - self.messages if self.messages else 0


class StreamInfo(wire.ApiReply):
    created: str = ""
    config: Config = msgspec.field(default_factory=dict)
    state: State = msgspec.field(default_factory=State)
    cluster: wire.Cluster = msgspec.field(default_factory=wire.Cluster)

    @property
    def acks_remove(self) -> bool:
        return bool(self.config.get("retention", "limits") != "limits")

    @property
    def members(self) -> set[str]:
        return {self.cluster.leader, *(peer.name for peer in self.cluster.replicas or ())} - {""}


class ConsumerInfo(wire.ApiReply):
    config: Config = msgspec.field(default_factory=dict)
    delivered: wire.Delivered = wire.Delivered()
    num_pending: int = 0
    num_waiting: int = 0
    cluster: wire.Cluster = msgspec.field(default_factory=wire.Cluster)


class _Limits(Struct, frozen=True):
    max_consumers: int = 0


class _Tier(Struct):
    limits: _Limits = _Limits()


class AccountInfo(wire.ApiReply):
    limits: _Limits = _Limits()
    tiers: dict[str, _Tier] = msgspec.field(default_factory=dict)


class StoredMessage(Struct):
    seq: int
    subject: str = ""
    hdrs: bytes = b""
    data: bytes = b""


class _MessageReply(wire.ApiReply):
    message: StoredMessage | None = None


R = TypeVar("R", bound=wire.ApiReply)


class StreamApi:
    """Each method raises ReadError."""

    def __init__(self, client: Connection, prefix: str, stream: str, timeout: float, clock: Clock) -> None:
        self.client, self.timeout = client, timeout
        self._prefix, self._stream, self._clock = prefix, stream, clock

    async def account_info(self) -> AccountInfo:
        return await self._insist("INFO", (), None, AccountInfo)

    async def info(self, *, deleted_details: bool = False) -> StreamInfo:
        body = {"deleted_details": True} if deleted_details else None
        return await self._insist("STREAM.INFO", (self._stream,), body, StreamInfo)

    async def update(self, config: Config) -> None:
        await self._ask("STREAM.UPDATE", (self._stream,), config, wire.ApiReply, self.timeout)

    async def message_from(self, sequence: int) -> StoredMessage | None:
        """Return the first message that the leader can read, at that sequence or after it."""
        body = {"seq": sequence, "next_by_subj": ">"}
        try:
            return (await self._insist("STREAM.MSG.GET", (self._stream,), body, _MessageReply)).message
        except RefusalError as error:
            if error.code != api_errors.NO_SUCH_MESSAGE:
                raise
            return None

    async def put_consumer(self, name: str, config: Config) -> ConsumerInfo:
        """Create it, or update it."""
        body = {"stream_name": self._stream, "config": config}
        # The newer subject would add a name to the config of a durable that was made without one.
        verb = "CONSUMER.CREATE" if config.get("name") else "CONSUMER.DURABLE.CREATE"
        return await self._ask(verb, (self._stream, name), body, ConsumerInfo, self.timeout)

    async def consumer_info(self, name: str) -> ConsumerInfo | None:
        try:
            return await self._insist("CONSUMER.INFO", (self._stream, name), None, ConsumerInfo)
        except RefusalError as error:
            if error.code != api_errors.NO_SUCH_CONSUMER:
                raise
            return None

    async def delete_consumer(self, name: str) -> None:
        try:
            await self._ask("CONSUMER.DELETE", (self._stream, name), None, wire.ApiReply, _LONGEST_TRY)
        except RefusalError as error:
            if error.code != api_errors.NO_SUCH_CONSUMER:
                raise

    async def pull(self, consumer: str, inbox: str, batch: int, max_bytes: int) -> None:
        """Ask for the messages that are there now. A status follows them, unless they fill the request."""
        subject, pattern = self._subject("CONSUMER.MSG.NEXT", (self._stream, consumer))
        body = {"batch": batch, "max_bytes": max_bytes, "no_wait": True}
        await self.client.send(subject, msgspec.json.encode(body), inbox, pattern)

    async def _insist(self, verb: str, names: tuple[str, ...], body: object, layout: type[R]) -> R:
        """For a request that changes nothing: repeat it for as long as an election may take."""
        deadline, timeout = self._clock.now() + ELECTION_SECONDS, min(self.timeout, _LONGEST_TRY)
        while True:
            try:
                return await self._ask(verb, names, body, layout, timeout)
            except ReadError as error:
                if not may_pass(error) or self._clock.now() > deadline:
                    raise
            await self._clock.sleep(_PAUSE_BETWEEN_TRIES)
            timeout = min(self.timeout, 2 * timeout)

    async def _ask(
        self, verb: str, names: tuple[str, ...], body: object, layout: type[R], timeout: float
    ) -> R:
        subject, pattern = self._subject(verb, names)
        data = await self.client.ask(subject, msgspec.json.encode(body) if body else b"", timeout, pattern)
        reply = wire.decode(data, layout, "the JetStream API's reply")
        if reply.error:
            raise RefusalError(reply.error)
        if isinstance(reply, StreamInfo) and reply.cluster.replicas and not reply.cluster.leader:
            raise ReadError("timeout", "it has no leader")
        return reply

    def _subject(self, verb: str, names: tuple[str, ...]) -> tuple[str, str]:
        """Return it, and the same as permissions would name it."""
        start = f"{self._prefix}.{verb}"
        return ".".join((start, *names)), start + ".*" * len(names)


def may_pass(error: ReadError) -> bool:
    """Whether an election or a restart explains it."""
    return error.code in _NOT_NOW if isinstance(error, RefusalError) else error.reason == "timeout"

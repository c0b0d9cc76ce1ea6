"""The requests with which an account's owner lists what the meta group has assigned."""

from typing import TypeVar

import msgspec

from nats_balance.transport import api_errors, wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.nats_client import Connection


class _AccountInfo(wire.ApiReply):
    domain: str = ""


class _Names(wire.ApiReply):
    total: int = 0
    streams: list[str] | None = None
    consumers: list[str] | None = None


class Info(wire.ApiReply):
    created: str = ""


R = TypeVar("R", bound=wire.ApiReply)


class OwnerApi:
    """Each method raises ReadError."""

    def __init__(self, client: Connection, prefix: str, timeout: float) -> None:
        self._client, self._prefix, self._timeout = client, prefix, timeout

    async def domain(self) -> str:
        reply = await self._ask("INFO", b"", _AccountInfo, self._timeout)
        if reply.error:
            raise ReadError("bad_reply", reply.error.description)
        return reply.domain

    async def stream_names(self) -> set[str]:
        return await self._names("STREAM.NAMES") or set()

    async def consumer_names(self, stream: str) -> set[str] | None:
        """None if the stream has just been deleted."""
        return await self._names(f"CONSUMER.NAMES.{stream}")

    async def stream_info(self, stream: str, timeout: float) -> Info | None:
        return await self._info(f"STREAM.INFO.{stream}", timeout)

    async def consumer_info(self, stream: str, consumer: str, timeout: float) -> Info | None:
        return await self._info(f"CONSUMER.INFO.{stream}.{consumer}", timeout)

    async def _info(self, subject: str, timeout: float) -> Info | None:
        """None if nothing answers, as for a stream whose server has just died."""
        try:
            return await self._ask(subject, b"", Info, timeout)
        except ReadError as error:
            if error.reason != "timeout":
                raise
            return None

    async def _names(self, subject: str) -> set[str] | None:
        names: list[str] = []
        while True:
            page = await self._ask(
                subject, msgspec.json.encode({"offset": len(names)}), _Names, self._timeout
            )
            if page.error and page.error.err_code == api_errors.NO_SUCH_STREAM:
                return None
            if page.error:
                raise ReadError("bad_reply", page.error.description)
            more = page.streams or page.consumers or []
            names += more
            if len(names) >= page.total or not more:
                return set(names)

    async def _ask(self, subject: str, body: bytes, layout: type[R], timeout: float) -> R:
        subject = f"{self._prefix}.{subject}"
        reply = await self._client.ask(subject, body, timeout, self._pattern(subject))
        return wire.decode(reply, layout, "the owner's reply")

    def _pattern(self, subject: str) -> str:
        verb = subject.removeprefix(f"{self._prefix}.").split(".")
        return ".".join([self._prefix, *verb[:2], *("*" for _ in verb[2:])])

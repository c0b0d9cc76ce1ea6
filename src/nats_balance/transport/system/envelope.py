"""Unzips and unwraps a server's reply to a system request."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterator
from typing import Any, Generic, TypeVar

import msgspec
from nats.aio.msg import Msg

from nats_balance.transport import wire
from nats_balance.transport.errors import NoSuchPageError, ReadError, too_large
from nats_balance.transport.large_replies import Wrapping
from nats_balance.transport.pages import Page
from nats_balance.transport.wire import Document

T = TypeVar("T")
GZIP = {"Accept-Encoding": "gzip"}
"""Without it, a reply above the server's max_pending disconnects us as a slow consumer."""
_ZIPPED_BYTES_AT_ONCE = 2**13


class _Envelope(msgspec.Struct, Generic[T]):
    data: T | None = None
    error: wire.ApiError | None = None


async def unzipped(message: Msg, page: Page[Any], limit: int) -> AsyncGenerator[bytes]:
    """Bit by bit, so that scrapes are answered meanwhile."""
    size = 0
    for piece in _unzip(message, page):
        size += len(piece)
        if size > limit:
            raise too_large(limit)
        yield piece
        await asyncio.sleep(0)


def _unzip(message: Msg, page: Page[Any]) -> Iterator[bytes]:
    if (message.headers or {}).get("Content-Encoding") != "gzip":
        yield message.data
        return
    unzipper = zlib.decompressobj(wbits=31)
    try:
        for start in range(0, len(message.data), _ZIPPED_BYTES_AT_ONCE):
            yield unzipper.decompress(message.data[start : start + _ZIPPED_BYTES_AT_ONCE])
    except zlib.error:
        raise ReadError("bad_reply", f"{page.name.upper()} is not valid gzip") from None


def _data_in(document: Document, page: Page[T]) -> T:
    name = page.name.upper()
    envelope: _Envelope[T] = wire.decode(document, _Envelope[page.layout], name)  # type: ignore[name-defined]
    if page.optional and (envelope.error or envelope.data is None):
        raise NoSuchPageError("bad_reply", f"this server has nothing for {name}")
    if envelope.error:
        raise ReadError("bad_reply", f"{name} answered with error {envelope.error.code}")
    if envelope.data is None:
        raise ReadError("bad_reply", f"{name} is not what a NATS server sends: it has no data")
    return envelope.data


ENVELOPE = Wrapping(b'{"data":', b"}", _data_in)

"""Unzips and unwraps a server's reply to a system request."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import msgspec
from nats.aio.msg import Msg

from nats_balance.transport import wire
from nats_balance.transport.errors import NoSuchPageError, ReadError, too_large
from nats_balance.transport.large_replies import Wrapping
from nats_balance.transport.pages import Page
from nats_balance.transport.wire import Document

GZIP = {"Accept-Encoding": "gzip"}
"""Without it, a reply above the server's max_pending disconnects us as a slow consumer."""
_ZIPPED_BYTES_AT_ONCE = 2**13


class _Envelope(msgspec.Struct):
    data: msgspec.Raw = msgspec.Raw(b"null")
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


def _data_in(document: Document, page: Page[Any]) -> Document:
    envelope = wire.decode(document, _Envelope, page.name.upper())
    if page.optional and (envelope.error or envelope.data == msgspec.Raw(b"null")):
        raise NoSuchPageError("bad_reply", f"this server has nothing for {page.name.upper()}")
    if envelope.error:
        raise ReadError("bad_reply", f"{page.name.upper()} answered with error {envelope.error.code}")
    return envelope.data


ENVELOPE = Wrapping(b'{"data":', b"}", _data_in)

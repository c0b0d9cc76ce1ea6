"""Unzips and unwraps a server's reply to a system request."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterator

import msgspec
from nats.aio.msg import Msg

from nats_balance.sources import wire
from nats_balance.sources.endpoint import Document, Page
from nats_balance.sources.errors import NoSuchPageError, ReadError, too_large
from nats_balance.sources.pieces import PIECE_BYTES, EnvelopeCutter, cut_whole

_ZIPPED_BYTES_AT_ONCE = 2**14


class _ApiError(msgspec.Struct):
    code: wire.Signed = 0


class _Envelope(msgspec.Struct):
    data: msgspec.Raw = msgspec.Raw(b"null")
    error: _ApiError | None = None


async def unpack(message: Msg, page: Page, limit: int) -> AsyncGenerator[Document]:
    """Like `Endpoint.get`. Unzipped, a reply can be a hundred times larger, so it goes piece by piece."""
    cutter, size = EnvelopeCutter(PIECE_BYTES if page == "jsz" else limit + 1), 0
    for chunk in _chunks(message, page):
        size += len(chunk)
        if size > limit:
            raise too_large(limit)
        if piece := cutter.feed(chunk):
            yield _data_in(piece, page)
        await asyncio.sleep(0)
    rest = _data_in(cutter.rest(), page)
    for document in cut_whole(rest) if page == "jsz" else [rest]:
        yield document


def _chunks(message: Msg, page: Page) -> Iterator[bytes]:
    if (message.headers or {}).get("Content-Encoding") != "gzip":
        yield message.data
        return
    unzipper = zlib.decompressobj(wbits=31)
    try:
        for start in range(0, len(message.data), _ZIPPED_BYTES_AT_ONCE):
            yield unzipper.decompress(message.data[start : start + _ZIPPED_BYTES_AT_ONCE])
    except zlib.error:
        raise ReadError("bad_reply", f"{page.upper()} is not valid gzip") from None


def _data_in(document: Document, page: Page) -> Document:
    envelope = wire.decode(document, _Envelope, page.upper())
    if page == "raftz" and (envelope.error or envelope.data == msgspec.Raw(b"null")):
        raise NoSuchPageError("bad_reply", "this server has no Raft groups")
    if envelope.error:
        raise ReadError("bad_reply", f"{page.upper()} answered with error {envelope.error.code}")
    return envelope.data

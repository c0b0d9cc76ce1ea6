"""Cuts a large /jsz reply into small ones as it arrives.

Decoding it whole would hold all of it in memory and stall the event loop. Paging is unreliable on
older servers and makes each server walk all its streams once a page. But the server indents its
JSON, and a JSON string holds no raw newline, so a line's indent tells where an account ends.
A reply that is laid out otherwise is cut once it is whole.
"""

from collections.abc import Iterator

import msgspec

from nats_balance.sources import wire
from nats_balance.sources.endpoint import Document

PIECE_BYTES = 2**18
_ACCOUNTS_START = b'\n  "account_details": ['
_ACCOUNTS_END = b"\n  ]"
_ACCOUNT_END = b"\n    },"
_HEADER_BYTES = _TRAILER_BYTES = 2**14


class JszCutter:
    def __init__(self, piece_bytes: int = PIECE_BYTES) -> None:
        self._piece_bytes = piece_bytes
        self._buffer = bytearray()
        self._searched = 0

    def feed(self, chunk: bytes) -> bytearray | None:
        """A whole document, with the reply's header and the accounts so far, once there is enough."""
        buffer = self._buffer
        buffer += chunk
        if len(buffer) < self._piece_bytes:
            return None
        header = buffer.find(_ACCOUNTS_START, 0, _HEADER_BYTES)
        if header < 0:
            return None
        first = header + len(_ACCOUNTS_START)
        last = buffer.rfind(_ACCOUNT_END, max(first, self._searched - len(_ACCOUNT_END)))
        self._searched = len(buffer)
        if last < 0 or buffer.find(_ACCOUNTS_END, max(first, last - _TRAILER_BYTES), last) >= 0:
            return None
        comma = last + len(_ACCOUNT_END) - 1
        self._buffer = buffer[:first] + buffer[comma + 1 :]
        self._searched = len(self._buffer)
        buffer[comma:] = b"]}"
        return buffer

    def rest(self) -> bytearray:
        return self._buffer


def cut_whole(document: Document, piece_bytes: int = PIECE_BYTES) -> Iterator[Document]:
    """The same pieces from a reply of any layout, at the price of scanning it."""
    if len(document) < 4 * piece_bytes:
        yield document
        return
    fields = wire.decode(document, dict[str, msgspec.Raw], "/jsz")
    batch: list[msgspec.Raw] = []
    size = 0
    for account in wire.decode(fields.get("account_details", b"[]"), list[msgspec.Raw], "/jsz"):
        if size > piece_bytes:
            yield msgspec.json.encode({**fields, "account_details": batch})
            batch, size = [], 0
        batch.append(account)
        size += len(account)
    yield msgspec.json.encode({**fields, "account_details": batch})

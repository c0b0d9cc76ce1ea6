"""Cuts a large /jsz reply into small ones as it arrives.

Decoding it whole would hold all of it in memory and stall the event loop. Paging is unreliable on
older servers and makes each server walk all its streams once a page. A reply that is not laid
out as the cutter expects is cut once it is whole.
"""

from collections.abc import Iterator

import msgspec

from nats_balance.sources import wire
from nats_balance.sources.endpoint import Document

PIECE_BYTES = 2**18
_HEADER_BYTES = _TRAILER_BYTES = 2**14


class JszCutter:
    """For the monitoring port. It indents, and a JSON string holds no raw newline, so a line's indent
    tells where an account ends."""

    _ACCOUNTS_START = b'\n  "account_details": ['
    _CLOSING = b"]}"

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
        header = buffer.find(self._ACCOUNTS_START, 0, _HEADER_BYTES)
        if header < 0:
            return None
        first = header + len(self._ACCOUNTS_START)
        comma = self._last_comma_between_accounts(first)
        self._searched = len(buffer)
        if comma is None:
            return None
        self._buffer = buffer[:first] + buffer[comma + 1 :]
        self._searched = len(self._buffer)
        buffer[comma:] = self._CLOSING
        return buffer

    def rest(self) -> bytearray:
        return self._buffer

    def _last_comma_between_accounts(self, first: int) -> int | None:
        account_end, accounts_end = b"\n    },", b"\n  ]"
        last = self._buffer.rfind(account_end, max(first, self._searched - len(account_end)))
        if last < 0 or self._buffer.find(accounts_end, max(first, last - _TRAILER_BYTES), last) >= 0:
            return None
        return last + len(account_end) - 1


class EnvelopeCutter(JszCutter):
    """For the system account. Only an account begins with a name and an id, and a JSON string holds no
    bare quote."""

    _ACCOUNTS_START = b'"account_details":['
    _CLOSING = b"]}}"
    _BEFORE_NAME, _AFTER_NAME = b'},{"name":"', b'","id":"'

    def _last_comma_between_accounts(self, first: int) -> int | None:
        name_end = self._buffer.rfind(self._AFTER_NAME, max(first, self._searched - len(self._AFTER_NAME)))
        last = self._buffer.rfind(self._BEFORE_NAME, max(first, name_end - _HEADER_BYTES), max(name_end, 0))
        if last < 0 or b'"' in self._buffer[last + len(self._BEFORE_NAME) : name_end]:
            return None
        return last + 1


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

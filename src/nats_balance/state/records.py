"""All that is remembered apart from the timeline, and how it is cut into rows."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from nats_balance.checks.model import Finding, Status
from nats_balance.model.memory import Section
from nats_balance.model.snapshot import Server
from nats_balance.reader.memory import ReaderMemory
from nats_balance.state.errors import DamagedError

Rows = dict[str, bytes]
"""By path, which is a JSON list of names. Each value is MessagePack."""


class LastPoll(Struct):
    now: float
    wall: float
    """The same moment, in seconds since 1970."""


class Announced(Section):
    """What the timeline has told so far, so that only a change is an event."""

    servers: list[Server]
    """Only their names and states."""
    meta_members: dict[str, list[str]]
    """By domain, where all are known by name."""
    statuses: list[tuple[str, Status]]
    findings: list[tuple[str, Finding]]
    """With their checks."""


class Memory(Section):
    last_poll: LastPoll
    reader: ReaderMemory
    announced: Announced


def to_rows(memory: Memory, earlier: Rows) -> Rows:
    rows = {}
    for names, value in _parts(memory, ()):
        path = msgspec.json.encode(names).decode()
        if value is not msgspec.UNSET:
            rows[path] = msgspec.msgpack.encode(value)
        elif path in earlier:
            rows[path] = earlier[path]
    return rows


def from_rows(rows: Rows) -> Memory:
    tree: dict[str, Any] = {}
    try:
        for path, value in rows.items():
            *parents, name = msgspec.json.decode(path, type=list[str])
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[name] = msgspec.Raw(value)
        return msgspec.msgpack.decode(msgspec.msgpack.encode(tree), type=Memory, dec_hook=_as_counter)
    except (msgspec.DecodeError, ValueError, TypeError, AttributeError) as error:
        raise DamagedError(str(error)[:200]) from None


def pack(value: bytes) -> bytes:
    """SQLite has no checksums, and zlib's keeps a garbled sequence from reading as lost messages."""
    return zlib.compress(value, 1)


def unpack(stored: bytes) -> bytes:
    try:
        return zlib.decompress(stored)
    except (zlib.error, TypeError):
        raise DamagedError("a record fails its checksum") from None


def _parts(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, Section):
        value = asdict(value)
    if isinstance(value, dict) and value:
        for name, part in value.items():
            yield from _parts(part, (*path, name))
    else:
        yield path, value


def _as_counter(layout: Any, value: Mapping[str, int]) -> Counter[str]:
    if get_origin(layout) is not Counter or get_args(layout) != (str,):
        raise NotImplementedError
    return Counter(value)

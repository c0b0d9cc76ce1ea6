"""What reading a stream's copies has shown. The first two records are also the JSON of `verify`."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

StreamStatus = Literal["identical", "damaged", "unverified"]
STREAM_STATUSES: tuple[StreamStatus, ...] = ("identical", "damaged", "unverified")
CopyStatus = Literal["good", "damaged", "unknown"]
Range = tuple[int, int]
"""The first and the last sequence."""


class CopyResult(Struct, frozen=True):
    server: str
    status: CopyStatus
    read: int = 0
    missing: int = 0
    """Messages that it does not have, or counts and cannot read."""
    differing: int = 0
    """Messages with another time, subject, header or payload."""
    extra: int = 0
    """Messages that the other copies do not have."""
    missing_ranges: tuple[Range, ...] = ()
    differing_ranges: tuple[Range, ...] = ()
    extra_ranges: tuple[Range, ...] = ()
    read_in_full: bool = False
    reason: str = ""
    """Why it is not good. It continues a sentence that starts with the copy."""


class StreamResult(Struct, frozen=True):
    domain: str
    account: str
    stream: str
    status: StreamStatus
    reason: str
    copies: tuple[CopyResult, ...]
    last_seq: int = 0
    """The copies were compared up to it."""
    forked: bool = False
    """Any rebuild could drop acknowledged messages, so the operator must choose the copy to keep."""

    def servers(self, status: CopyStatus) -> list[str]:
        return [copy.server for copy in self.copies if copy.status == status]


class DamagedCopy(Struct, frozen=True):
    server: str
    reason: str
    is_certain: bool = True
    """Otherwise the copies have forked, and this one is on the smaller side."""


class Verification(Struct, frozen=True, omit_defaults=True):
    """What an exporter knows of one stream. The state file stores it. Times are seconds since 1970."""

    domain: str
    account: str
    stream: str
    created: str
    raft_group: str
    since: float
    """When it first had to be verified."""
    status: StreamStatus = "unverified"
    reason: str = "it has not had its turn yet"
    members: tuple[str, ...] = ()
    """At the last try."""
    tried_at: float | None = None
    """None while it is due at once."""
    verified_at: float | None = None
    """When it was last read in full, whatever that showed."""
    damaged: tuple[DamagedCopy, ...] = ()
    can_be_verified: bool = True
    is_overdue: bool = False

    def age(self, now: float) -> float:
        return max(0, now - (self.verified_at or self.since))


REPAIR_KEY = "nats-balance.repair"


class RepairMark(Struct, frozen=True):
    """In a stream's metadata, as JSON, while a repair has it at fewer replicas. Fields may only be added."""

    replicas: Annotated[int, Meta(ge=2, le=5)]
    good: tuple[str, ...] = ()
    consumers: dict[str, int] = {}
    """Those with a number of replicas of their own, which NATS lowers and does not raise again."""


def repair_mark(metadata: Mapping[str, str] | None) -> RepairMark | None:
    if not metadata or REPAIR_KEY not in metadata:
        return None
    try:
        return msgspec.json.decode(metadata[REPAIR_KEY], type=RepairMark)
    except (msgspec.DecodeError, RecursionError):
        return None

"""The JSON of the gates, `plan`, `apply` and `roll`. It is public: fields may only be added."""

from typing import Literal

from msgspec import Struct, field

from nats_balance.model.snapshot import Kind, Storage
from nats_balance.planner.roll import RollStatus
from nats_balance.report.model import GroupRow


class WhatIfAnswer(Struct):
    lost_servers: list[str]
    meta_has_quorum: bool | None
    groups_without_quorum: list[GroupRow]
    unreplicated_lost: list[GroupRow]
    unknown: list[str]
    has_room: bool | None
    without_room: list[GroupRow]
    taken_at: str | None
    saved: bool


class RemovalAnswer(Struct):
    server: str
    can_remove: bool | None
    meta_blocks: bool
    holds: list[GroupRow]
    unknown: list[str]
    notes: list[str]
    destroyed: list[GroupRow]
    """The streams that no other server holds."""
    steps: list[str]
    taken_at: str | None
    saved: bool
    """It speaks of a snapshot, and not of now."""


class ReasonRow(Struct):
    risk: str
    cause: str | None
    server: str | None
    """The one that the cause is on."""
    reason: str
    step: str
    groups: list[GroupRow]


class RestartAnswer(Struct):
    server: str
    can_restart: bool | None
    meta_blocks: bool
    blocking: list[GroupRow]
    interrupted: list[GroupRow]
    unknown: list[str]
    emptied: list[GroupRow]
    already_down: list[str]
    already_degraded: int
    margin: int | None
    first_step: str | None
    """It comes before the steps of the reasons."""
    reasons: list[ReasonRow]
    accepted: list[ReasonRow]
    rewound: list[GroupRow]
    """Durable consumers that lose their position."""
    in_maintenance: list[str]
    notes: list[str]
    taken_at: str | None
    saved: bool


class MoveRow(GroupRow):
    source: str | None = field(name="from")
    to: str


class StreamMoveRow(MoveRow):
    bytes: int
    steered: bool
    """Only `to` is possible. Otherwise it is the likeliest of the candidates."""
    candidates: list[str]
    tags: list[str]


class HeldRow(GroupRow):
    source: str = field(name="from")
    to: str | None
    """Only where `apply` waits for the hold to end, and then makes the move."""
    reason: str
    until: str


class HoldingRow(Struct):
    streams: int
    used: dict[Storage, int]


class ShiftRow(Struct):
    name: str
    domain: str
    cluster: str
    before: HoldingRow
    after: HoldingRow


class LoadRow(Struct):
    name: str
    domain: str
    cluster: str
    before: dict[Kind, int]
    after: dict[Kind, int]
    message_rate_before: float | None
    message_rate_after: float | None


class BusiestRow(Struct):
    """Messages a second that a cluster's busiest server leads."""

    domain: str
    cluster: str
    before: float
    after: float
    best: float
    mean: float
    limited_by: GroupRow | None


class PlanAnswer(Struct):
    moves: list[MoveRow]
    meta_moves: list[MoveRow]
    can_choose_leaders: bool
    servers: list[LoadRow]
    stream_moves: list[StreamMoveRow]
    notes: list[str]
    holdings: list[ShiftRow]
    bytes_to_copy: int
    busiest: list[BusiestRow]
    held_back: list[HeldRow]
    """The moves that are not safe now. They are not in `stream_moves`."""


class StepRow(GroupRow):
    action: Literal["step_down", "move"]
    source: str | None = field(name="from")
    to: str | None
    reason: str | None = None
    """Why it was skipped."""


class ApplyAnswer(Struct):
    done: list[StepRow] = []
    skipped: list[StepRow] = []
    stopped: str | None = None


class RolledServerRow(Struct):
    server: str
    domain: str
    status: RollStatus
    reason: str | None
    """Why it was skipped, or its restart is unfinished."""
    state: Literal["healthy", "unhealthy", "down"]
    version: str | None
    blocking: list[ReasonRow]
    """This and the next two are from before the first restart."""
    interrupted: list[GroupRow]
    rewound: list[GroupRow]


class RollAnswer(Struct):
    servers: list[RolledServerRow]
    stopped: str | None

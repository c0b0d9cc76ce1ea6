"""The report. Its JSON is public: fields may be added, never renamed or removed. Null is unknown."""

from msgspec import Struct

from nats_balance.checks.model import Finding, Status
from nats_balance.snapshot import Kind, ServerState, Storage, TargetStatus


class CheckReport(Struct):
    id: str
    status: Status
    findings: list[Finding]
    findings_omitted: int
    unknown: list[str]
    """Why it could not judge everything."""


class KindRow(Struct):
    leaders: int
    share: float | None
    fair_share: float | None
    replicas: int
    replica_skew: float | None


class StorageRow(Struct):
    used: int
    limit: int | None
    skew: float | None


class ServerRow(Struct):
    name: str
    domain: str
    cluster: str
    zone: str
    version: str
    state: ServerState
    member: bool
    kinds: dict[Kind, KindRow]
    storage: dict[Storage, StorageRow]


class PeerRow(Struct):
    name: str
    state: str


class MetaRow(Struct):
    domain: str
    leader: str | None
    size: int
    healthy: int | None
    fault_tolerance: int | None
    peers: list[PeerRow]


class ColocationRow(Struct):
    cluster: str
    account: str
    stream: str
    leader: str
    shared: int
    consumers: int


class LossRow(Struct):
    domain: str
    what: str
    name: str
    meta_has_quorum: bool | None
    groups_without_quorum: int | None
    unreplicated_lost: int | None


class BusyGroup(Struct):
    kind: Kind
    name: str
    elections: int


class ElectionReport(Struct):
    total: int
    methods: list[str]
    per_minute: list[int | None]
    """The last 15 minutes, oldest first; null before the exporter started."""
    busiest: list[BusyGroup]


class Report(Struct):
    status: Status
    taken_at: str | None
    """Null until the first poll has ended."""
    problems: list[str]
    """Why data is missing."""
    checks: list[CheckReport]
    targets: list[TargetStatus]
    servers: list[ServerRow]
    meta: list[MetaRow]
    colocation: list[ColocationRow]
    losses: list[LossRow]
    elections: ElectionReport | None

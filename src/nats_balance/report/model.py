"""The report. Its JSON is public: fields may be added, never renamed or removed. Null is unknown."""

from msgspec import Struct, field

from nats_balance.checks.model import Finding, Severity, Status
from nats_balance.model.snapshot import Asset, Kind, ServerState, Storage, TargetStatus
from nats_balance.model.verification import Verification


class GroupRow(Struct):
    kind: Kind
    domain: str
    account: str
    stream: str
    consumer: str | None


def names_of(asset: Asset) -> tuple[Kind, str, str, str, str | None]:
    """The fields of a GroupRow."""
    return asset.kind, asset.domain, asset.account, asset.stream, asset.consumer or None


class CheckReport(Struct):
    id: str
    title: str
    status: Status
    findings: list[Finding]
    findings_omitted: int
    unknown: list[str]
    """Why it could not judge everything."""


class Effect(Struct):
    """The findings of one check that a root cause explains."""

    check: str
    severity: Severity
    findings: int
    summary: str


class RootCause(Struct):
    """The findings of one check that no other finding explains."""

    check: str
    title: str
    severity: Severity
    """The worst of these findings and their effects."""
    findings: list[Finding]
    findings_omitted: int
    effects: list[Effect]


class OperationRow(Struct):
    command: str
    began: str | None
    step_downs: int
    message: str


class VerificationTally(Struct):
    """Streams, by what the exporter's own reading has shown."""

    identical: int
    damaged: int
    unverified: int
    overdue: int


class KindRow(Struct):
    leaders: int
    share: float | None
    fair_share: float | None
    replicas: int
    replica_skew: float | None
    message_rate: float | None = None
    """Of the groups that it leads, R1 included."""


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
    maintenance: bool
    stored_message_rate: float | None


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
    """The last 15 minutes, oldest first; null where no exporter ran."""
    busiest: list[BusyGroup]


class MovingRow(Struct):
    domain: str
    account: str
    stream: str
    leaving: list[str] = field(name="from")
    arriving: list[str] = field(name="to")
    bytes: int
    bytes_left: int
    seconds_left: float | None
    message: str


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
    headline: str | None
    """The cause that matters most, if there is a warning or worse."""
    notices: list[str]
    """What is left out, and what to allow for it."""
    saved: bool = False
    """The exporter serves a snapshot file, and reads no server."""
    moving: list[MovingRow] = []
    damaged_streams: list[Verification] = []
    """Those in which the exporter's own reading has found a damaged copy."""
    consumers_taken_at: str | None = None
    """When the consumers were read. After a quiet poll, that is up to a minute before `taken_at`."""
    causes: list[RootCause] | None = None
    """What matters most comes first. Null from an exporter that is too old to give them."""
    operations: list[OperationRow] = []
    """The runs of `apply`, `repair` and `roll` that have begun to change things, and have not ended."""
    verification: VerificationTally | None = None
    """Null unless the exporter verifies streams."""

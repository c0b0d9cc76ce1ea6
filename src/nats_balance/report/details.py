"""The JSON of `stream`, `server`, `account` and their routes. It is public: fields may only be added."""

from msgspec import Struct, field

from nats_balance.checks.model import Finding, Status
from nats_balance.model.snapshot import Storage
from nats_balance.model.verification import StreamStatus
from nats_balance.report.catalog import State
from nats_balance.report.model import GroupRow, MovingRow, ServerRow


class CheckFinding(Finding, frozen=True, kw_only=True):
    check: str


class MemberRow(Struct):
    server: str
    healthy: bool | None
    state: str
    """In words."""


class ReplicaRow(MemberRow):
    """The figures are from that server itself."""

    messages: int | None
    first_seq: int | None
    last_seq: int | None
    bytes: int | None


class ConsumerRow(Struct):
    name: str
    leader: str | None
    state: State
    delivered: int | None
    stream_seq: int | None
    replicas: list[MemberRow]
    message_rate: float | None = None
    last_seen: str | None = None
    """As for its stream."""


class PlacementRow(Struct):
    replicas: int
    storage: Storage
    tags: list[str]
    max_bytes: int | None


class VerificationRow(Struct):
    status: StreamStatus
    reason: str
    verified_at: str | None
    """When every copy was last read in full."""


class StreamAnswer(Struct):
    account: str
    stream: str
    domain: str
    cluster: str
    leader: str | None
    state: State
    replicas: list[ReplicaRow]
    consumers: list[ConsumerRow]
    placement: PlacementRow | None
    findings: list[CheckFinding]
    taken_at: str | None
    message_rate: float | None = None
    last_seen: str | None = None
    """Only if no server lists it now. Its members are then those of that time."""
    verification: VerificationRow | None = None
    """Only from an exporter that verifies it. Otherwise its state rests on counts alone."""
    consumers_taken_at: str | None = None
    moving: MovingRow | None = None


class ListedGroup(GroupRow, gc=False):
    leader: str | None
    members: list[str]
    state: State
    messages: int | None
    """For a consumer, its deliveries."""
    bytes: int | None
    message_rate: float | None = None
    last_seen: str | None = None
    """As for one stream."""


class Paged(Struct):
    total: int
    page: int
    pages: int


class ServerMatch(Struct):
    name: str
    domain: str


class OtherMatches(Struct):
    """What else a search finds, with at most ten of a kind."""

    servers: list[ServerMatch]
    accounts: list[str]
    groups: list[GroupRow]
    consumers: int
    """How many match in all."""
    are_suggestions: bool
    """Nothing matches, and these have similar names."""


class StreamsAnswer(Paged):
    streams: list[ListedGroup]
    unknown: list[str]
    """Why the list may not be complete."""
    taken_at: str | None = None
    consumers_taken_at: str | None = None
    other_matches: OtherMatches | None = None
    """Only for a search."""


class FindingsAnswer(Paged):
    check: str
    status: Status | None
    """Null where the check is left out."""
    unknown: list[str]
    findings: list[CheckFinding]


class RouteRow(Struct):
    peer: str
    rtt_seconds: float | None
    pending_bytes: int


class StallsRow(Struct):
    """Since the exporter started."""

    stalls: int
    seconds: float
    isolations: int


class GateRow(Struct):
    """A gate's answer for the poll at hand. Only the gate's own command reads the servers afresh."""

    answer: bool | None
    summary: str
    details: list[str]


class ServerAnswer(ServerRow):
    error: str | None
    tags: list[str]
    uptime_seconds: float | None
    meta: str | None
    """Its state in the meta group."""
    cpu: float | None
    api_pending: int | None
    reserved: dict[Storage, int]
    routes: list[RouteRow] | None
    stalls: StallsRow | None
    streams: list[ListedGroup]
    findings: list[CheckFinding]
    taken_at: str | None
    last_seen: str | None = None
    """Only if it does not answer now. Its cluster, zone and tags are then those of that time."""
    consumers_taken_at: str | None = None
    can_restart: GateRow | None = None
    can_remove: GateRow | None = None
    """Both are null for a server that is no member."""
    moving: list[MovingRow] = field(default_factory=list)
    """The streams that are on their way to it or from it."""


class AccountStorageRow(Struct):
    """Both figures count every replica."""

    domain: str
    storage: Storage
    tier: str | None
    """Such as R3, where the limit is only for the streams with that many replicas."""
    used: int
    limit: int | None
    has_limit: bool | None
    """Null where no server shows one: it has tiers or may not use this storage, or NATS is before 2.10."""


class AccountAnswer(Struct):
    account: str
    streams: list[ListedGroup]
    consumers: int
    storage: list[AccountStorageRow]
    message_rate: float | None
    """What all its streams store."""
    findings: list[CheckFinding]
    unknown: list[str]
    """Why the answer may not be complete."""
    taken_at: str | None
    consumers_taken_at: str | None = None


class RateRow(GroupRow):
    message_rate: float


class RatesAnswer(Struct):
    seconds: float
    """How long the exporter has been measuring."""
    window: float
    server_ids: list[str]
    filtered: bool
    rates: list[RateRow]
    """Smoothed over the window. Idle groups are left out."""

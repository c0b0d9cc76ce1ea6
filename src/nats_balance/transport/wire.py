"""The fields that we read from the servers' replies. Naming only these makes decoding cheap."""

import re
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from nats_balance.model.snapshot import Count, Size, Unsigned
from nats_balance.transport.errors import ReadError

T = TypeVar("T")
Document = bytes | bytearray | msgspec.Raw
Signed = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Name = Annotated[str, Meta(min_length=1)]
Moment = Annotated[datetime, Meta(tz=True)]


class Peer(Struct, gc=False):
    name: str = ""
    current: bool = False
    offline: bool = False
    # Floats, because a follower's lag can wrap around an unsigned 64-bit integer.
    active: float = 0
    lag: float = 0


class DesiredOrigin(Struct, gc=False):
    replicas: Size = 0


class Desired(Struct, gc=False):
    """From 2.15: the members that a group is on its way to."""

    replicas: list[Peer] | None = None
    origin: DesiredOrigin | None = None


class Cluster(Struct, gc=False):
    leader: str = ""
    raft_group: str = ""
    leader_since: str = ""
    replicas: list[Peer] | None = None
    desired: Desired | None = None


class MetaSnapshot(Struct, gc=False):
    last_time: str = ""
    last_duration: Signed = 0
    """Nanoseconds."""


class MetaCluster(Cluster, gc=False):
    cluster_size: Size = 0
    pending: Count | None = None
    snapshot: MetaSnapshot | None = None


class Delivered(Struct, frozen=True, gc=False):
    consumer_seq: Unsigned = 0
    stream_seq: Unsigned = 0


class AckFloor(Struct, frozen=True, gc=False):
    stream_seq: Unsigned = 0


class ConsumerConfig(Struct, gc=False):
    durable_name: str = ""
    mem_storage: bool = False
    filter_subject: str = ""
    filter_subjects: list[str] | None = None
    deliver_policy: str = ""


class Consumer(Struct, gc=False):
    name: Name
    created: str = ""
    cluster: Cluster | None = None
    config: ConsumerConfig | None = None
    delivered: Delivered = Delivered()
    ack_floor: AckFloor = AckFloor()
    num_ack_pending: Signed = 0
    num_pending: Unsigned = 0


class StreamState(Struct, frozen=True, gc=False):
    bytes: Unsigned = 0
    messages: Unsigned = 0
    first_seq: Unsigned = 0
    first_ts: str = ""
    last_seq: Unsigned = 0
    last_ts: str = ""
    num_subjects: Unsigned = 0


class ApiError(Struct, gc=False):
    code: Signed = 0
    err_code: Signed = 0
    description: str = ""


class ApiReply(Struct):
    """Of the JetStream API."""

    error: ApiError | None = None


class External(Struct, gc=False):
    api: str = ""


class Origin(Struct, gc=False):
    """How a mirror or a source is doing."""

    name: str = ""
    active: float = 0
    """Nanoseconds since it was heard; -1 if it never was."""
    error: ApiError | None = None
    external: External | None = None


class OriginConfig(Struct, gc=False):
    """Of a mirror or a source."""

    name: str = ""
    external: External | None = None
    filter_subject: str = ""
    subject_transforms: list[Any] | None = None
    opt_start_seq: Unsigned = 0
    opt_start_time: str | None = None


class StreamPlacement(Struct, gc=False):
    tags: list[str] | None = None


class SubjectTransform(Struct, gc=False):
    src: str = ""
    dest: str = ""


class StreamConfig(Struct, gc=False):
    num_replicas: Size = 1
    storage: str = "file"
    max_bytes: Signed = 0
    placement: StreamPlacement | None = None
    retention: str = "limits"
    max_age: float = 0
    subjects: list[str] | None = None
    allow_msg_ttl: bool = False
    sealed: bool = False
    max_msg_size: Signed = 0
    max_msgs: Signed = 0
    max_msgs_per_subject: Signed = 0
    discard: str = "old"
    discard_new_per_subject: bool = False
    subject_transform: SubjectTransform | None = None
    mirror: OriginConfig | None = None
    sources: list[OriginConfig | None] | None = None
    metadata: dict[str, str] | None = None


class Stream(Struct, gc=False):
    name: Name
    created: str = ""
    cluster: Cluster | None = None
    state: StreamState = StreamState()
    config: StreamConfig | None = None
    consumer_detail: list[Consumer | None] | None = None
    mirror: Origin | None = None
    sources: list[Origin | None] | None = None


class Account(Struct, gc=False):
    id: Name
    memory: Unsigned = 0
    storage: Unsigned = 0
    # In fact the account's limits: above 2**63 for none, and both 0 where they are by tier.
    reserved_memory: Unsigned = 0
    reserved_storage: Unsigned = 0
    stream_detail: list[Stream] | None = None
    """It must be the last field, as `account_details` is of Jsz, for a reply to be read in parts."""


class JetStreamConfig(Struct):
    max_memory: Signed = 0
    max_storage: Signed = 0
    domain: str = ""
    unique_tag: str = ""


class Api(Struct):
    level: Count = 0


class JetStreamLimits(Struct):
    max_ha_assets: Signed = 0
    default_max_consumers: Signed = 0


class Jsz(Struct):
    server_id: Name
    memory: Count
    storage: Count
    now: Moment | None = None
    disabled: bool = False
    config: JetStreamConfig = msgspec.field(default_factory=JetStreamConfig)
    api: Api = msgspec.field(default_factory=Api)
    # On 2.10, these go below zero and wrap around when a stream's max_bytes is lifted.
    reserved_memory: Unsigned = 0
    reserved_storage: Unsigned = 0
    accounts: Count = 0
    streams: Count = 0
    consumers: Count = 0
    ha_assets: Count = 0
    limits: JetStreamLimits | None = None
    meta_cluster: MetaCluster | None = None
    account_details: list[Account] | None = None


class VarzCluster(Struct):
    name: str = ""
    cluster_port: Signed = 0
    urls: list[str] | None = None


class RemoteGateway(Struct):
    name: str = ""


class VarzGateway(Struct):
    name: str = ""
    gateways: list[RemoteGateway] | None = None


class VarzJetStream(Struct):
    config: JetStreamConfig = msgspec.field(default_factory=JetStreamConfig)
    meta: MetaCluster | None = None


class Varz(Struct):
    server_id: Name
    server_name: str = ""
    version: str = ""
    start: Moment | None = None
    config_load_time: Moment | None = None
    now: Moment | None = None
    tags: list[str] | None = None
    system_account: str = ""
    cluster: VarzCluster = msgspec.field(default_factory=VarzCluster)
    gateway: VarzGateway = msgspec.field(default_factory=VarzGateway)
    jetstream: VarzJetStream = msgspec.field(default_factory=VarzJetStream)
    max_payload: Count = 0
    remotes: Count | None = None
    connect_urls: list[str] | None = None
    cpu: float | None = None
    """In percent of one core."""
    cores: Count = 0
    gomaxprocs: Count = 0
    feature_flags: dict[str, bool] | None = None


class PulseMeta(Struct, gc=False):
    leader: str = ""
    cluster_size: Size = 0
    replicas: msgspec.Raw = msgspec.Raw(b"[]")
    """From 2.15 every server lists all peers, and only the leader's list is worth decoding."""


class PulseJetStream(Struct, gc=False):
    meta: PulseMeta | None = None


class Pulse(Struct, gc=False):
    """The little of /varz that the timing of a server needs."""

    server_id: Name
    server_name: str = ""
    remotes: Count | None = None
    jetstream: PulseJetStream = msgspec.field(default_factory=PulseJetStream)


class Greeting(Struct):
    server_id: Name


class Connection(Struct):
    ip: str = ""
    remote_id: str = ""
    remote_name: str = ""
    rtt: str = ""
    pending_size: Signed = 0


class Routez(Struct):
    server_id: Name
    routes: list[Connection] | None = None


class Gateway(Struct):
    connection: Connection | None = None


class Gatewayz(Struct):
    server_id: Name
    outbound_gateways: dict[str, Gateway] | None = None


class Tier(Struct, frozen=True):
    mem_storage: Signed = 0
    disk_storage: Signed = 0


class ClaimLimits(Struct, frozen=True):
    tiered_limits: dict[str, Tier] | None = None


class NatsClaims(Struct, frozen=True):
    limits: ClaimLimits = ClaimLimits()


class Claims(Struct, frozen=True):
    exp: Signed = 0
    nats: NatsClaims = NatsClaims()


class Import(Struct, frozen=True):
    account: str = ""
    subject: str = ""
    """As the exporting account names it."""
    local_subject: str = ""
    type: str = ""


class AccountDetail(Struct, frozen=True):
    expired: bool = False
    imports: list[Import] | None = None
    decoded_jwt: Claims = Claims()


class Accountz(Struct):
    account_detail: AccountDetail


class Subscription(Struct, gc=False):
    subject: str = ""
    qgroup: str = ""
    account: str = ""
    cid: Unsigned = 0


class Subsz(Struct):
    num_subscriptions: Unsigned
    """Over HTTP, older servers send only such counts when nothing matches."""
    subscriptions_list: list[Subscription] | None = None


class ClosedConnection(Struct, gc=False):
    stop: Moment
    name: str = ""


class Connz(Struct):
    now: Moment
    connections: list[ClosedConnection] | None = None


class HealthError(Struct, gc=False):
    type: str = ""
    account: str = ""
    stream: str = ""
    consumer: str = ""
    error: str = ""


class Healthz(Struct):
    status: str
    error: str = ""
    """In place of `errors`, from a server that gives no details."""
    errors: list[HealthError] | None = None


class RaftLog(Struct, gc=False):
    messages: Unsigned = 0
    first_ts: str = ""


class RaftNode(Struct, gc=False):
    state: str
    term: Unsigned
    pterm: Unsigned = 0
    size: Unsigned = 0
    observer: bool = False
    leader: str = ""
    committed: Unsigned = 0
    applied: Unsigned = 0
    paused: bool = False
    catching_up: bool = False
    wal: msgspec.Raw = msgspec.Raw(b"null")
    """A RaftLog, which only a command needs decoded."""
    wal_error: Any = None
    """Go's error as JSON, so its shape varies."""
    ipq_proposal_len: Count = 0
    ipq_entry_len: Count = 0
    ipq_resp_len: Count = 0
    ipq_apply_len: Count = 0


class RaftPeer(Struct, gc=False):
    last_seen: str = ""


class RaftPeers(Struct, gc=False):
    peers: dict[str, RaftPeer] | None = None
    """By peer id."""


Raftz = dict[str, dict[str, RaftNode]]

_DURATION_PART = re.compile(r"([0-9]{0,12}\.?[0-9]{1,12})(ns|µs|us|ms|s|m|h)")
_UNIT_SECONDS = {"ns": 1e-9, "µs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def seconds_in(duration: str) -> float | None:
    """From Go's notation, such as 1m2.5s."""
    parts = _DURATION_PART.findall(duration[:50])
    if not parts or "".join(number + unit for number, unit in parts) != duration:
        return None
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)


_decoders: dict[Any, msgspec.json.Decoder[Any]] = {}


def decode(document: Document, layout: type[T], page: str) -> T:
    if layout not in _decoders:
        _decoders[layout] = msgspec.json.Decoder(layout)
    try:
        result: T = _decoders[layout].decode(document)
    except msgspec.ValidationError as error:
        raise ReadError("bad_reply", f"{page} is not what a NATS server sends: {str(error)[:200]}") from None
    except (msgspec.DecodeError, UnicodeError):
        raise ReadError(
            "bad_reply", f"{page} is cut off or is not JSON; check any proxy on the way"
        ) from None
    except RecursionError:
        raise ReadError("too_large", f"{page} is nested too deeply") from None
    return result

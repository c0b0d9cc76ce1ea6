"""The fields that we read from the servers' replies. Naming only these makes decoding cheap."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from nats_balance.snapshot import Count, Size
from nats_balance.sources.endpoint import Document
from nats_balance.sources.errors import ReadError

T = TypeVar("T")
Signed = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Name = Annotated[str, Meta(min_length=1)]
Moment = Annotated[datetime, Meta(tz=True)]


class Peer(Struct, gc=False):
    name: Name
    current: bool = False
    offline: bool = False
    # Floats, because a follower's lag can wrap around an unsigned 64-bit integer.
    active: float = 0
    lag: float = 0


class Cluster(Struct, gc=False):
    leader: str = ""
    raft_group: str = ""
    leader_since: str = ""
    replicas: list[Peer] | None = None


class MetaCluster(Cluster, gc=False):
    cluster_size: Size = 0


class Consumer(Struct, gc=False):
    name: Name
    created: str = ""
    cluster: Cluster | None = None


class StreamState(Struct, gc=False):
    bytes: Count = 0
    last_seq: Count = 0
    last_ts: str = ""


class StreamPlacement(Struct, gc=False):
    tags: list[str] | None = None


class StreamConfig(Struct, gc=False):
    num_replicas: Size = 1
    storage: str = "file"
    max_bytes: Signed = 0
    placement: StreamPlacement | None = None


class Stream(Struct, gc=False):
    name: Name
    created: str = ""
    cluster: Cluster | None = None
    state: StreamState | None = None
    config: StreamConfig | None = None
    consumer_detail: list[Consumer] | None = None


class Account(Struct, gc=False):
    id: Name
    stream_detail: list[Stream] | None = None


class JetStreamConfig(Struct):
    max_memory: Signed = 0
    max_storage: Signed = 0
    domain: str = ""
    unique_tag: str = ""


class Api(Struct):
    level: Count = 0


class Jsz(Struct):
    server_id: Name
    memory: Count
    storage: Count
    now: Moment | None = None
    disabled: bool = False
    config: JetStreamConfig = msgspec.field(default_factory=JetStreamConfig)
    api: Api = msgspec.field(default_factory=Api)
    reserved_memory: Count = 0
    reserved_storage: Count = 0
    accounts: Count = 0
    streams: Count = 0
    meta_cluster: MetaCluster | None = None
    account_details: list[Account] | None = None


class VarzCluster(Struct):
    name: str = ""
    cluster_port: Signed = 0
    urls: list[str] | None = None


class VarzGateway(Struct):
    name: str = ""


class VarzJetStream(Struct):
    meta: MetaCluster | None = None


class Varz(Struct):
    server_id: Name
    server_name: str = ""
    version: str = ""
    start: Moment | None = None
    now: Moment | None = None
    tags: list[str] | None = None
    system_account: str = ""
    cluster: VarzCluster = msgspec.field(default_factory=VarzCluster)
    gateway: VarzGateway = msgspec.field(default_factory=VarzGateway)
    jetstream: VarzJetStream = msgspec.field(default_factory=VarzJetStream)
    connect_urls: list[str] | None = None


class RaftNode(Struct, gc=False):
    state: str
    term: Count
    pterm: Count = 0
    leader: str = ""


Raftz = dict[str, dict[str, RaftNode]]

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

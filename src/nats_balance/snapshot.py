"""One poll of a JetStream system, as frozen records. Snapshot files store exactly these fields."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Size = Annotated[int, Meta(ge=0, le=100_000)]

Kind = Literal["stream", "consumer", "meta"]
ASSET_KINDS: tuple[Kind, ...] = ("stream", "consumer")
Storage = Literal["file", "memory"]
STORAGES: tuple[Storage, ...] = ("file", "memory")

Contact = Literal["heard", "silent", "offline", "unknown"]
"""How a leader sees a member; `unknown` when we lack the leader's view."""

ServerState = Literal["ready", "booting", "disabled", "silent", "uncovered"]
"""`silent` did not answer; `uncovered` is a member that no target leads to."""


def quorum(members: int) -> int:
    return members // 2 + 1


# gc=False: a large fleet has a million of these, none in a cycle, and tracking them stalls scrapes.
class Asset(Struct, frozen=True, order=True, gc=False, cache_hash=True, array_like=True):
    """Names a stream, a consumer or, with only a domain, the meta group."""

    domain: str
    account: str = ""
    stream: str = ""
    consumer: str = ""

    @property
    def kind(self) -> Kind:
        return "consumer" if self.consumer else "stream" if self.stream else "meta"

    @property
    def parent(self) -> "Asset":
        return Asset(self.domain, self.account, self.stream)

    def __str__(self) -> str:
        return "/".join(filter(None, (self.account, self.stream, self.consumer))) or "the meta group"


class Replica(Struct, frozen=True, gc=False, cache_hash=True, array_like=True):
    server: str
    contact: Contact = "unknown"
    current: bool = False
    lag: Count = 0


class Group(Struct, frozen=True, gc=False, omit_defaults=True):
    """The servers that hold one asset. An R1 asset is a group of one."""

    asset: Asset
    cluster: str
    leader: str | None
    witnessed: bool
    """The leader itself reported this, so the replicas' states are known."""
    replicas: tuple[Replica, ...]
    """Every member that has a name, the leader included."""
    raft_group: str = ""
    created: str = ""
    leader_since: str = ""
    bytes: Count = 0
    wanted: Size = 0
    """The configured number of members, where that is not the number listed."""

    @property
    def size(self) -> int:
        return self.wanted or len(self.replicas)

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(replica.server for replica in self.replicas)


class Placement(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a stream's configuration says about where it may live."""

    asset: Asset
    replicas: Size
    storage: Storage = "file"
    tags: tuple[str, ...] = ()
    max_bytes: Count = 0


class Usage(Struct, frozen=True):
    used: Count
    limit: Annotated[int, Meta(ge=1, le=2**63 - 1)] | None
    reserved: Count = 0


class StoredStream(Struct, frozen=True):
    account: str
    stream: str
    bytes: Count


class Server(Struct, frozen=True, omit_defaults=True):
    name: str
    domain: str
    cluster: str
    state: ServerState
    member: bool = True
    """A meta peer, or a standalone JetStream server."""
    id: str = ""
    version: str = ""
    uptime: float | None = None
    tags: tuple[str, ...] = ()
    unique_tag: str = ""
    zone: str = ""
    can_choose_leader: bool = False
    error: str = ""
    # The rest is known only while it is ready.
    storage: dict[Storage, Usage] = {}
    replicas: dict[Kind, Count] = {}
    largest_streams: tuple[StoredStream, ...] = ()

    @property
    def answered(self) -> bool:
        return self.state not in ("silent", "uncovered")


class Domain(Struct, frozen=True, omit_defaults=True):
    """One meta group, or one standalone server."""

    name: str
    clustered: bool
    meta: Group | None = None
    """None when standalone, or when no server could describe it."""
    claimants: tuple[str, ...] = ()
    """Every server that says it leads the meta group."""
    conflict: str = ""
    """Why its servers cannot be judged as one system."""
    system_account: str = ""


class Failure(Struct, frozen=True):
    reason: str
    message: str
    server: str = ""
    """The server last seen at that address, if any."""


class TargetStatus(Struct, frozen=True):
    target: str
    up: bool
    failures: tuple[Failure, ...] = ()


class Snapshot(Struct, frozen=True):
    taken_at: Annotated[float, Meta(ge=0, le=1e11)]
    targets: tuple[TargetStatus, ...] = ()
    domains: tuple[Domain, ...] = ()
    servers: tuple[Server, ...] = ()
    groups: tuple[Group, ...] = ()
    placements: tuple[Placement, ...] = ()
    filtered: bool = False
    """Account or stream filters left some assets out."""

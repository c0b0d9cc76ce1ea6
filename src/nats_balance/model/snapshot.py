"""One poll of a JetStream system, as frozen records. Snapshot files store exactly these fields."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType, field

from nats_balance.common.text import listing, timestamp
from nats_balance.model.verification import Verification

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Unsigned = Annotated[int, Meta(ge=0)]
"""Sequences and sizes of one stream, which may use all 64 bits."""
Size = Annotated[int, Meta(ge=0, le=100_000)]

Release = tuple[int, ...]
"""A version of nats-server, to compare."""

Kind = Literal["stream", "consumer", "meta"]
ASSET_KINDS: tuple[Kind, ...] = ("stream", "consumer")
Storage = Literal["file", "memory"]
STORAGES: tuple[Storage, ...] = ("file", "memory")

Contact = Literal["heard", "silent", "offline", "unknown"]
"""How a leader sees a member; `unknown` when we lack the leader's view, or it has only just been elected."""

ServerState = Literal["ready", "booting", "disabled", "silent", "uncovered"]
"""`silent` did not answer; `uncovered` is a member that no target leads to."""

EXPIRY = "accountz expiry"
"""A key of `Server.unread`, for the part of that page that says whether an account has expired."""

MOVE_HAZARDS = "jsz move hazards"
"""Another, for the parts of a stream's and a consumer's config that can make a move unsafe."""

_JUST_STARTED_SECONDS = 15
_ACCOUNT_KEY = re.compile(r"A[A-Z2-7]{55}")


def is_account_key(account: str) -> bool:
    """Whether the account comes from a JWT, in operator mode."""
    return _ACCOUNT_KEY.fullmatch(account) is not None


def release_of(version: str) -> Release:
    """Empty for text that is no version."""
    numbers = re.match(r"v?([0-9]{1,6})\.([0-9]{1,6})(?:\.([0-9]{1,6}))?", version)
    return tuple(int(number or 0) for number in numbers.groups()) if numbers else ()


MARKS_EMPTY_VOTES = (2, 12)
"""From this version, a member with an empty log says so when it votes, as one in memory does after a restart.

An older candidate takes that for a no. A newer one then needs the vote of every member that it counts.
"""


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


FaultKind = Literal[
    "unproven",
    "not_running",
    "adrift",
    "behind",
    "stalled",
    "diverged",
    "surplus",
    "keeps_acked",
    "too_old",
    "undercounts",
]
"""
unproven: it differs, and has not been watched for long enough to tell whether that lasts.
not_running: its server is up and does not list it.
adrift: it runs, and does not follow the leader, or stores none of its entries.
behind, stalled: it lacks the newest entries, and is or is not catching up.
diverged: it lacks older messages, or belongs to another Raft group.
surplus: it holds what the leader and another copy do not.
keeps_acked: it is complete, and also holds messages that every consumer has acknowledged.
too_old: it is complete, but its server is too old to lead it.
undercounts: it is complete, but Raft on its server has left a member out, and ignores that one's votes.
"""


class Fault(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a copy's own server shows, and its leader does not."""

    server: str
    kind: FaultKind
    detail: str = ""
    behind: Unsigned = 0
    acked_up_to: Unsigned = 0
    """Where a purge would help: every consumer has acknowledged the messages up to this sequence."""
    other_history: bool = False
    """It is not the same stream as the leader's copy, whatever its figures."""
    sourced_by: str = ""
    """The stream whose sourcing causes the difference."""
    leader_is_blank: bool = False
    """The leader's copy has never had a message, so a rebuild from it would only lose this one's."""
    was_read: bool = False
    """A verification has found it, and the counts show nothing."""

    @property
    def is_harmless(self) -> bool:
        """The copy holds every message that is needed."""
        return self.kind in ("keeps_acked", "too_old", "undercounts")


class Copy(Struct, frozen=True, gc=False, array_like=True):
    """What one member holds of a stream, by its own account."""

    server: str
    messages: Unsigned
    first_seq: Unsigned
    last_seq: Unsigned
    bytes: Count


class OngoingMove(Struct, frozen=True, gc=False):
    """A stream's move between servers. A side is empty while nothing shows who is on it."""

    leaving: tuple[str, ...] = ()
    arriving: tuple[str, ...] = ()

    @property
    def in_words(self) -> str:
        """To follow a verb, such as " from n1 to n4"."""
        sides = (("from", self.leaving), ("to", self.arriving))
        return "".join(f" {word} {', '.join(names)}" for word, names in sides if names)


class Group(Struct, frozen=True, gc=False, omit_defaults=True):
    """The servers that hold one asset. An R1 asset is a group of one."""

    asset: Asset
    cluster: str
    leader: str | None
    reported_by_leader: bool = field(name="witnessed")
    """The leader itself reported this, so the replicas' states are known."""
    replicas: tuple[Replica, ...]
    """Every member that has a name, the leader included."""
    raft_group: str = ""
    created: str = ""
    leader_since: str = ""
    bytes: Count = 0
    messages: Unsigned = 0
    """For a consumer, how many it has delivered."""
    last_seq: Unsigned = 0
    """For a consumer, how far into its stream it has delivered."""
    first_seq: Unsigned = 0
    last_ts: str = ""
    """When a stream's newest message was published."""
    wanted: Size = 0
    """The configured number of members, where that is not the number listed."""
    faults: tuple[Fault, ...] = ()
    copies: tuple[Copy, ...] = ()
    """Of a replicated stream, from the members that list it."""
    move: OngoingMove | None = field(default=None, name="transfer")
    """From the request until the new copy is complete. A consumer has that of its stream."""
    raft_size: Size = 0
    """How many members Raft counts, where it still counts one that has left."""
    in_repair: bool = False
    """A repair has lowered its replicas, and has not ended. A consumer has that of its stream."""

    @property
    def size(self) -> int:
        return self.wanted or len(self.replicas)

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(replica.server for replica in self.replicas)

    def is_same_stream(self, other: "Group | Verification") -> bool:
        # Scaling can rename the Raft group, and before 2.15 a restart can change the creation time.
        return self.created == other.created or bool(self.raft_group and self.raft_group == other.raft_group)


class StreamConfig(Struct, frozen=True, gc=False, omit_defaults=True):
    """The part of a stream's configuration that says where it may live, and how its copies may differ."""

    asset: Asset
    replicas: Size
    storage: Storage = "file"
    tags: tuple[str, ...] = ()
    max_bytes: Count = 0
    max_age: float = 0
    acks_remove: bool = False
    """It is a work queue or an interest stream."""
    full_mirror: bool = False
    """It mirrors all of its origin, with no filter and no start."""
    api_level: Count = 0
    """The lowest that a server needs to run it."""
    interest: bool = False
    """It keeps a message only for the consumers that exist."""
    mirror: bool = False
    full_sources: tuple[tuple[str, str], ...] = ()
    """The API prefix and name of each stream that it sources with no filter and no start."""
    message_ttl: bool = False
    sealed: bool = False
    max_msg_size: Count = 0
    max_msgs: Count = 0
    max_msgs_per_subject: Count = 0
    discard_new: bool = False
    discard_new_per_subject: bool = False
    subject_transform: tuple[str, str] | None = None
    before_repair: Size = 0
    """The number of replicas that an unfinished repair must put back."""


class StreamLog(Struct, frozen=True, gc=False, array_like=True):
    """How old a stream's messages and Raft log are, in seconds. Only a command reads it. None is unknown."""

    asset: Asset
    subjects: Unsigned
    """How many different ones its messages have."""
    first_message_age: float | None
    last_message_age: float | None
    oldest_entry_age: float | None
    """In any member's Raft log; 0 if all are empty."""


class ConsumerConfig(Struct, frozen=True, gc=False, array_like=True):
    """Read only for a consumer with fewer than three replicas, or whose acks remove messages."""

    asset: Asset
    durable: bool
    in_memory: bool
    filtered: bool
    deliver_policy: str = ""


class Usage(Struct, frozen=True):
    used: Count
    limit: Annotated[int, Meta(ge=1, le=2**63 - 1)] | None
    reserved: Count = 0


class StoredStream(Struct, frozen=True):
    account: str
    stream: str
    bytes: Count


class Unread(Struct, frozen=True):
    """Why one of a server's pages was not read, or not in full."""

    why: str
    refused: bool
    """The server, a proxy or the permissions do not give it. Otherwise it failed this time."""


class Route(Struct, frozen=True, gc=False, array_like=True):
    """All connections to one other server, by the worst of them."""

    peer: str
    rtt: float | None
    pending: Count
    """Bytes that wait to be sent."""


class ServerName(NamedTuple):
    domain: str
    name: str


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
    tags_may_be_stale: bool = False
    """It has been reloaded, and only its monitoring port was read, which before 2.12 keeps the old tags."""
    unique_tag: str = ""
    zone: str = ""
    can_choose_leader: bool = False
    error: str = ""
    still_heard: bool = False
    """It does not answer us, and the meta leader has heard from it since."""
    observer: bool = False
    """A leaf server that extends the domain. It cannot lead the meta group."""
    maintenance: bool = False
    """From the config of whoever reads the snapshot."""
    api_level: Count = 0
    sends_delete_ranges: bool = False
    """As a mirror's leader, it skips a gap with a Raft entry that crashes a follower before NATS 2.14."""
    # The rest is known only while it is ready.
    storage: dict[Storage, Usage] = {}
    replicas: dict[Kind, Count] = {}
    largest_streams: tuple[StoredStream, ...] = ()
    connected_servers: Count | None = None
    """How many others it has a route to."""
    unread: dict[str, Unread] = {}
    """By page."""
    routes: tuple[Route, ...] | None = None
    cpu: float | None = None
    """The part of its cores that it used in the last second."""
    api_pending: Count | None = None
    """JetStream API requests in its queue."""
    meta_snapshot_seconds: float | None = None
    meta_snapshot_age: float | None = None
    ha_assets: Count | None = None
    """Its Raft groups, apart from the meta group."""
    max_ha_assets: Count | None = None
    """0 for no limit. Before 2.10.28 a server does not say."""
    default_max_consumers: Count = 0
    """From 2.15: the limit for a stream that has none of its own, or of its account."""
    read_at: float | None = None
    """When it gave its figures, in seconds on its own clock."""
    gateways: dict[str, bool] | None = None
    """By other cluster, whether it has a connection. None where that was not read."""

    @property
    def full_name(self) -> ServerName:
        return ServerName(self.domain, self.name)

    @property
    def names(self) -> tuple[str, str]:
        """What a user may call it."""
        return self.name, f"{self.domain}/{self.name}"

    @property
    def release(self) -> Release:
        return release_of(self.version)

    @property
    def just_started(self) -> bool:
        """It may not have learned all its assignments yet."""
        return self.uptime is not None and self.uptime < _JUST_STARTED_SECONDS

    @property
    def answered(self) -> bool:
        return self.state not in ("silent", "uncovered")


class Cut(Struct, frozen=True):
    """Two members that are up, and have no connection to each other."""

    first: str
    second: str
    link: Literal["route", "gateway"]
    confirmed: bool
    """It has lasted."""


SymptomKind = Literal[
    "not_running",
    "unlisted",
    "unsupported",
    "stray",
    "account_expired",
    "not_listening",
    "mirror_stalled",
    "beyond_end",
    "api_backlog",
]
"""
not_running: the server is assigned the asset, and does not run it.
unlisted: its owner lists the asset, and no server that answers does.
unsupported: the same, because the stream needs a newer version than its servers run.
stray: the server runs a copy that is not assigned to it.
not_listening: the server leads the stream, and has no subscription to its subjects.
"""


class Symptom(Struct, frozen=True, omit_defaults=True):
    """Something wrong with an asset, other than a difference between its copies."""

    kind: SymptomKind
    asset: Asset
    """With no stream, a whole account. With no account, the domain."""
    confirmed: bool
    """It has lasted."""
    server: str = ""
    detail: str = ""
    messages: Unsigned = 0
    """Of a stray copy: how many it holds that no other copy is known to have."""


class Quota(Struct, frozen=True, gc=False):
    """An account's storage limit. Both figures count every replica."""

    account: str
    storage: Storage
    tier: str
    """Such as R3; empty where one limit covers all streams."""
    used: Count
    limit: Annotated[int, Meta(ge=1)]


class AccountStorage(Struct, frozen=True, gc=False, array_like=True):
    """What an account stores, counting every replica."""

    account: str
    storage: Storage
    used: Count
    unlimited: bool
    """A server says so. One that has no quota may also have tiers, or limits that could not be read."""


class Doubt(Struct, frozen=True, order=True):
    """Something that looked wrong, and that further polls could neither confirm nor rule out."""

    asset: Asset
    """Only the domain, where it is about a server or the meta group."""
    server: str = ""

    def __str__(self) -> str:
        return self.server if self.server and not self.asset.account else str(self.asset)


def why_in_doubt(doubts: Iterable[Doubt]) -> str:
    """Name the doubts in a clause. Empty if there are none."""
    subjects = listing(dict.fromkeys(map(str, doubts)), 3)
    return f"the state of {subjects} kept changing, and could not be confirmed" if subjects else ""


class Domain(Struct, frozen=True, omit_defaults=True):
    """One meta group, or one standalone server."""

    name: str
    clustered: bool
    meta: Group | None = None
    """None when standalone, or when no server could describe it."""
    claimants: tuple[str, ...] = ()
    """Every server that says it leads the meta group."""
    disputed_polls: Count | None = None
    """How many polls in a row have shown several claimants. None where that was not counted."""
    conflict: str = ""
    """Why its servers cannot be judged as one system."""
    system_account: str = ""
    shared_names: tuple[str, ...] = ()
    """Names that more than one of its servers has."""
    cuts: tuple[Cut, ...] = ()
    symptoms: tuple[Symptom, ...] = ()
    listed_accounts: tuple[str, ...] = ()
    """Those whose streams are known from their owner's list."""
    listed_streams: tuple[Asset, ...] = ()
    """While a member is missing, those whose owner has listed their consumers in this poll."""
    quotas: tuple[Quota, ...] = ()
    account_storage: tuple[AccountStorage, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    """What was still open when a confirmed reading ran out of time."""
    accepted: tuple[Asset, ...] = ()
    """The streams that block nothing, from the config of whoever reads the snapshot."""

    @property
    def confirmed_cuts(self) -> list[Cut]:
        return [cut for cut in self.cuts if cut.confirmed]


class Failure(Struct, frozen=True):
    reason: str
    message: str
    server: str = ""
    """The server last seen at that address, if any."""

    @property
    def is_refusal(self) -> bool:
        return self.reason == "connect" and "connection refused" in self.message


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
    stream_configs: tuple[StreamConfig, ...] = field(default=(), name="placements")
    filtered: bool = False
    """Account or stream filters left some assets out."""
    notices: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    """Every account that a server lists, whatever the filters."""
    consumer_configs: tuple[ConsumerConfig, ...] = ()
    stream_logs: tuple[StreamLog, ...] = ()
    verifications: tuple[Verification, ...] | UnsetType = UNSET
    """Only from an exporter that verifies, so no file has them."""
    consumers_taken_at: float | UnsetType = UNSET
    """Only from an exporter's quiet poll, which keeps the consumers of an earlier one."""

    @property
    def doubts(self) -> list[Doubt]:
        return [doubt for domain in self.domains for doubt in domain.doubts]

    @property
    def time(self) -> str | None:
        """When it was taken, for people and for JSON."""
        return timestamp(self.taken_at) if self.taken_at else None

    @property
    def consumers_read_at(self) -> float:
        return self.taken_at if self.consumers_taken_at is UNSET else self.consumers_taken_at

    @property
    def consumers_time(self) -> str | None:
        return timestamp(self.consumers_read_at) if self.taken_at else None

    @property
    def problems(self) -> list[str]:
        """Why targets gave no data."""
        return [f"{status.target}: {each.message}" for status in self.targets for each in status.failures]

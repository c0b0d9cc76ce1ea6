"""What one server says about itself and its groups, at one poll."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from nats_balance.model.snapshot import Asset, ConsumerConfig, Group, Server, Storage, StreamConfig


class Times(Struct, frozen=True, gc=False):
    first: str
    last: str


@dataclass(frozen=True)
class Origin:
    """A stream that a mirror or a source follows, as the follower's leader sees it."""

    stream: str
    is_mirror: bool
    api: str
    """The prefix of its JetStream API, if it is in another account or domain."""
    account: str
    """Empty if that prefix leads out of the domain, or nothing shows where it leads."""
    silent_for: float | None
    """None if it has never been heard."""
    error: str


@dataclass(frozen=True)
class Health:
    """What /healthz says."""

    errors: dict[Asset, str] = field(default_factory=dict)
    """An asset with no stream stands for its account."""
    stopped_early: str = ""
    """Why the newest reading says nothing about assets. `errors` is then the one before it."""
    ever_complete: bool = True


def is_passing(error: str) -> bool:
    """Whether /healthz says this of a copy that is only a moment behind."""
    return any(words in error for words in ("catching up", "node unhealthy", "is not current"))


class Acks(NamedTuple):
    """One consumer's progress, in sequences of its stream."""

    floor: int
    delivered: int
    awaited: int
    """Deliveries that are not acknowledged yet."""
    is_idle: bool
    """It has nothing to deliver, and awaits nothing."""


class AccountUse(NamedTuple):
    """Of the whole system, as far as one server has heard."""

    used: dict[Storage, int]
    limits: dict[Storage, int] | None
    """Only those that are set. None where /jsz does not show them."""
    unlimited: tuple[Storage, ...] = ()


Tiers = dict[str, dict[Storage, int]]
"""By name, such as R3: the limits that are set, which count one replica of each message."""


@dataclass
class ServerView:
    server: Server
    clustered: bool
    now: datetime | None = None
    """On the server's clock, like the times in its groups."""
    system_account: str = ""
    clock_ahead: float | None = None
    """Seconds by which its clock is ahead of ours."""
    reloaded_at: datetime | None = None
    has_route_port: bool = False
    has_gateway: bool = False
    configured_gateways: frozenset[str] = frozenset()
    meta: Group | None = None
    meta_heard: dict[str, float] = field(default_factory=dict)
    """If it leads the meta group: seconds since it heard from each peer."""
    groups: dict[Asset, Group] = field(default_factory=dict)
    """Each with the figures of its own copy."""
    has_consumers: bool = True
    """They were asked for. At a quiet poll, only their number and configs are known, from an earlier one."""
    streams: list[Group] = field(default_factory=list)
    """The groups that are streams."""
    led_streams: list[Group] = field(default_factory=list)
    streams_digest: int = 0
    """It stays the same while the same streams have the same leaders and number of members."""
    small_consumers: list[Group] = field(default_factory=list)
    """Those with fewer than three members."""
    replicated_accounts: set[str] = field(default_factory=set)
    """The accounts of the streams that have other members."""
    times: dict[Asset, Times] = field(default_factory=dict)
    """When the oldest and newest messages of each stream were published."""
    subjects: dict[Asset, int] = field(default_factory=dict)
    """How many different ones each stream that it leads has messages on."""
    origins: dict[Asset, list[Origin]] = field(default_factory=dict)
    """Of the streams that it leads."""
    stream_configs: dict[Asset, StreamConfig] = field(default_factory=dict)
    consumer_configs: list[ConsumerConfig] = field(default_factory=list)
    acks: dict[Asset, Acks] = field(default_factory=dict)
    """Of the consumers that it leads, in work queues and interest streams."""
    accounts: dict[str, AccountUse] = field(default_factory=dict)
    tiers: dict[str, Tiers] = field(default_factory=dict)
    """By account."""
    stand_ins: set[str] = field(default_factory=set)
    """The peers that it could not name."""
    # The rest comes from optional pages, and is None without them.
    health: Health | None = None
    raft_sizes: dict[tuple[str, str], int] = field(default_factory=dict)
    """By account and Raft group: how many members Raft counts. Only for the accounts that this poll read."""
    wal_errors: dict[str, str] = field(default_factory=dict)
    """By Raft group, for the same accounts and the meta group."""
    log_ages: dict[str, float] = field(default_factory=dict)
    """By the Raft group of each stream, in a command: the age of its log's oldest entry, or 0."""
    catching_up: set[str] = field(default_factory=set)
    """The Raft groups of those accounts in which it is being filled, or waits to be."""
    logs_of_an_old_term: set[str] = field(default_factory=set)
    """Those in which it is not being filled, and its log ends in an earlier term than another member's."""
    expired_accounts: set[str] = field(default_factory=set)
    not_listening: set[Asset] = field(default_factory=set)
    """Streams that it leads without a subscription to their subjects."""
    routes: frozenset[str] | None = None
    """Ids and names of the servers that it has a route to."""
    gateways: frozenset[str] | None = None
    """The clusters that it has a connection to."""

    def age_of(self, moment: str) -> float | None:
        """Seconds since a time in one of its replies; None if either time is not known."""
        try:
            return (self.now - datetime.fromisoformat(moment)).total_seconds() if self.now else None
        except (ValueError, TypeError):
            return None

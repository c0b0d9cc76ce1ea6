"""What only means something beside earlier polls, and so is not saved, such as elections."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from nats_balance.model.snapshot import Asset, ServerName

META_GROUP = "_meta_"

Account = tuple[str, str]
"""Its domain and its id."""


class Term(Struct, gc=False):
    """One Raft group's term, over all members that reported it."""

    leader: str | None = None
    leader_term: int = 0
    highest: int = 0
    reporters: int = 0
    runaway: bool = False
    """A member has been calling elections that nobody answers."""


class Advisory(Struct, frozen=True, gc=False):
    """A server's announcement that it became leader."""

    asset: Asset
    leader: str
    at: datetime
    """On that server's clock."""
    heard_at: float = 0


class Backlog(Struct, frozen=True, gc=False):
    """What one member of a Raft group has yet to work through."""

    raft_group: str
    unapplied: int
    queued: int
    """In the longest of its queues."""


Backlogs = dict[tuple[ServerName, str], list[Backlog]]
"""By server and account, for each that was read. The meta group's account is empty."""


class OldestMessage(Struct, frozen=True, gc=False):
    sequence: int
    time: str


class Evidence(Struct, frozen=True):
    terms: dict[tuple[str, str, str], Term] = {}
    """By domain, account and Raft group name. The meta group's account is empty."""
    with_terms: frozenset[ServerName] = frozenset()
    """The servers that report terms."""
    with_advisories: frozenset[str] = frozenset()
    """The domains that are read through the system account."""
    advisories: tuple[Advisory, ...] = ()
    """Those received before this poll began, so the snapshot is at least as new."""
    in_flux: frozenset[Asset] = frozenset()
    """Groups with an advisory during the poll: the snapshot may be before or after it."""
    gap: bool = False
    """Advisories may have been missed since the last poll."""
    began: float | None = None
    """When the poll began to read the servers, which a slow one makes much earlier than its end."""
    has_consumers: bool = True
    """The poll has read them. Otherwise the snapshot has an earlier poll's."""
    backlogs: Backlogs = {}
    oldest_messages: Mapping[Asset, OldestMessage] = {}
    """Of each stream that has one, in its leader's copy."""

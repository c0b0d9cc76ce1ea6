"""What only means something beside earlier polls, and so is not saved: elections, stalls and backlogs."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from nats_balance.model.snapshot import Asset, ServerName

META_GROUP = "_meta_"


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


class Interruption(Struct, frozen=True):
    """A time in which one process of a server was out of service, or out of our reach."""

    kind: Literal["stall", "isolation", "unreachable"]
    """
    stall: it answered nobody.
    isolation: its peers did not hear it, although it did not hang.
    unreachable: only we missed it, as far as we can tell.
    """
    server: ServerName
    began: float
    seconds: float
    confirmed: bool = False
    """Its peers missed it; or, where it was unreachable, something shows that it was running."""


class Pause(Struct, frozen=True):
    """A time in which the exporter itself did not run."""

    began: float
    seconds: float


class Timing(Struct, frozen=True):
    """What the small requests between two polls have shown."""

    slowest: dict[ServerName, float | None]
    """For each server that is timed; None if it has not answered."""
    interruptions: tuple[Interruption, ...] = ()
    """Those that have ended."""
    pauses: tuple[Pause, ...] = ()
    last_answers: dict[str, float] = {}
    """By server id, also for the process before a restart."""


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
    backlogs: Backlogs = {}
    timing: Timing | None = None
    """None where nothing is timed."""

"""What a poll learned about elections. It only means something beside earlier polls, so it is not saved."""

from datetime import datetime

from msgspec import Struct

from nats_balance.snapshot import Asset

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


class Evidence(Struct, frozen=True):
    terms: dict[tuple[str, str, str], Term] = {}
    """By domain, account and Raft group name. The meta group's account is empty."""
    with_terms: frozenset[tuple[str, str]] = frozenset()
    """Domain and name of each server that reports terms."""
    with_advisories: frozenset[str] = frozenset()
    """The domains that are read through the system account."""
    advisories: tuple[Advisory, ...] = ()
    """Those received before this poll began, so the snapshot is at least as new."""
    in_flux: frozenset[Asset] = frozenset()
    """Groups with an advisory during the poll: the snapshot may be before or after it."""
    gap: bool = False
    """Advisories may have been missed since the last poll."""

"""What a poll gives, before and after it is merged."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

from nats_balance.collect.terms import RaftReadings
from nats_balance.model.evidence import Evidence
from nats_balance.model.snapshot import Group, ServerName, Snapshot
from nats_balance.reconcile.reconciler import Unsettled
from nats_balance.reconcile.server_view import ServerView


@dataclass(frozen=True)
class Poll:
    snapshot: Snapshot
    evidence: Evidence
    errors: Counter[str]
    """By reason."""
    problems: tuple[str, ...]
    """Faults that cost no server's data."""
    unsettled: Unsettled


@dataclass(frozen=True)
class Replies:
    """What the servers have said, before it is merged."""

    views: list[ServerView]
    raft: RaftReadings
    with_terms: frozenset[ServerName]
    has_advisories: bool
    taken_at: float
    began: float
    ended: float
    """On our own clock, and without the Raft terms."""
    confirmation_poll: int


@dataclass(frozen=True)
class KeptConsumers:
    """Those of an earlier poll, for one that has not read them."""

    groups: Sequence[Group] = ()
    by_account: Mapping[str, Sequence[Group]] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    """By server id."""
    taken_at: float = 0

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        counts = {server.id: server.replicas["consumer"] for server in snapshot.servers if server.replicas}
        by_account = defaultdict(list)
        for group in snapshot.groups:
            if group.asset.consumer:
                by_account[group.asset.account].append(group)
        return cls(list(chain(*by_account.values())), by_account, counts, snapshot.taken_at)

"""Election totals, and the recent ones in bounded detail."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from nats_balance.history.elections import GroupElections
from nats_balance.model.snapshot import Asset, Kind, ServerName

RATE_SECONDS = 900
_GROUPS_PER_BATCH = 20


class ElectionScope(NamedTuple):
    domain: str
    cluster: str
    """Empty for the meta group."""
    kind: Kind


@dataclass
class Batch:
    """Elections of one scope that one poll found."""

    scope: ElectionScope
    after: float
    at: float
    elections: int
    busiest: list[tuple[Asset, int]]
    expected: bool
    lost: Counter[str]
    """By the server that had led."""
    involved: Counter[str]
    """By each member of the groups."""
    announced: int = 0
    """How many of them were step-downs that a run had announced."""
    why_runs_are_unknown: str = ""


@dataclass
class ElectionLog:
    totals: Counter[ElectionScope] = field(default_factory=Counter)
    lost: Counter[tuple[ServerName, Kind]] = field(default_factory=Counter)
    recent: list[Batch] = field(default_factory=list)

    def add(
        self, found: list[GroupElections], now: float, keep: float
    ) -> list[tuple[Batch, list[GroupElections]]]:
        """Log the elections, and return the new batches with what is in each."""
        alike: dict[tuple[ElectionScope, float, bool], list[GroupElections]] = defaultdict(list)
        for item in found:
            scope = ElectionScope(item.asset.domain, item.cluster, item.asset.kind)
            alike[scope, item.after, item.expected].append(item)
        self.recent = [batch for batch in self.recent if now - batch.at < max(keep, RATE_SECONDS)]
        new = [(_batch(scope, items, now), items) for (scope, *_), items in alike.items()]
        for batch, _ in new:
            self.recent.append(batch)
            self.totals[batch.scope] += batch.elections
            for server, times in batch.lost.items():
                self.lost[ServerName(batch.scope.domain, server), batch.scope.kind] += times
        return new


def _batch(scope: ElectionScope, items: list[GroupElections], now: float) -> Batch:
    groups: Counter[Asset] = Counter()
    involved: Counter[str] = Counter()
    for item in items:
        groups[item.asset] += item.times
        involved.update(dict.fromkeys(item.members, item.times))
    return Batch(
        scope,
        after=items[0].after,
        at=now,
        elections=groups.total(),
        busiest=groups.most_common(_GROUPS_PER_BATCH),
        expected=items[0].expected,
        lost=Counter(change.loser for item in items for change in item.changes if change.loser),
        involved=involved,
    )


def busiest(batches: list[Batch], most: int) -> list[tuple[Asset, int]]:
    groups: Counter[Asset] = Counter()
    for batch in batches:
        groups.update(dict(batch.busiest))
    return groups.most_common(most)

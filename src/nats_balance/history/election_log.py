"""Election totals, and the recent ones in bounded detail."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from nats_balance.history.elections import Elected
from nats_balance.snapshot import Asset, Kind

RATE_SECONDS = 900
_GROUPS_PER_BATCH = 20

Scope = tuple[str, str, Kind]
"""Domain, cluster (empty for meta) and kind."""


@dataclass(frozen=True)
class Batch:
    """Elections of one scope that one poll found."""

    scope: Scope
    after: float
    at: float
    elections: int
    busiest: list[tuple[Asset, int]]


@dataclass
class ElectionLog:
    totals: Counter[Scope] = field(default_factory=Counter)
    recent: list[Batch] = field(default_factory=list)

    def add(self, found: list[Elected], now: float, keep: float) -> None:
        by_batch: dict[tuple[Scope, float], Counter[Asset]] = defaultdict(Counter)
        for item in found:
            by_batch[(item.asset.domain, item.cluster, item.asset.kind), item.after][item.asset] += item.times
        self.recent = [batch for batch in self.recent if now - batch.at < max(keep, RATE_SECONDS)]
        for (scope, after), groups in by_batch.items():
            self.totals[scope] += groups.total()
            self.recent.append(
                Batch(scope, after, now, groups.total(), groups.most_common(_GROUPS_PER_BATCH))
            )


def busiest(batches: list[Batch], most: int) -> list[tuple[Asset, int]]:
    groups: Counter[Asset] = Counter()
    for batch in batches:
        groups.update(dict(batch.busiest))
    return groups.most_common(most)

"""Recognises a rebalancing by its effect, because nothing tells the exporter who steps a leader down.

`apply` takes one group after another, and each leaves one fewer to move. The elections of a storm do not.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.leaders import TRIES_BY_CHANCE
from nats_balance.history.election_log import Batch, ElectionScope
from nats_balance.history.elections import TERMS_LATE_SECONDS, GroupElections
from nats_balance.model.snapshot import Asset, Kind

MovesNeeded = Callable[[ClusterFacts, Mapping[Asset, float]], dict[Kind, int]]
"""How many step-downs a plan has."""

_SLACK = 1.25
"""A plan that is made again half way can differ a little from the rest of the first."""
_MOVE_SECONDS = 60
"""All the tries at one group take less, at the default pace."""
_ON_ITS_WAY = 2
"""A leader that has not landed yet has gained nothing, and may even have undone one move."""


@dataclass
class _Move:
    """Those elections of one group that moving its leader could have taken."""

    seen_at: float
    tries: list[tuple[Batch, int]] = field(default_factory=list)


@dataclass
class _Run:
    """Elections in one scope, with no long break between them."""

    can_choose: bool
    most_needed: int
    still_needed: int
    last_at: float
    moves: dict[Asset, _Move] = field(default_factory=dict)

    def add(self, batch: Batch, found: list[GroupElections]) -> None:
        most_tries = 1 if self.can_choose else TRIES_BY_CHANCE
        # Where there are more groups than moves, the busiest are the least likely to be planned.
        for elected in sorted(found, key=lambda elected: elected.times):
            # No plan could explain more groups, and a storm must not fill the memory.
            if elected.asset not in self.moves and len(self.moves) <= self.most_needed * _SLACK:
                self.moves[elected.asset] = _Move(batch.at)
            move = self.moves.get(elected.asset)
            if move and batch.after - move.seen_at < _MOVE_SECONDS:
                tries_left = most_tries - sum(times for _, times in move.tries)
                if tries_left:
                    move.tries.append((batch, min(elected.times, tries_left)))

    def excuse(self, now: float) -> None:
        moves = list(self.moves.values())
        explained = int((self.most_needed - self.still_needed) * _SLACK)
        if not self.can_choose and moves and self.still_needed and now - moves[-1].seen_at < _MOVE_SECONDS:
            explained += _ON_ITS_WAY
        for batch, _ in (tried for move in moves for tried in move.tries):
            batch.rebalanced = 0
        for batch, times in (tried for move in moves[:explained] for tried in move.tries):
            batch.rebalanced += times


class RebalancingFinder:
    def __init__(self, moves_needed: MovesNeeded) -> None:
        self._moves_needed = moves_needed
        self._runs: dict[ElectionScope, list[_Run]] = defaultdict(list)
        self._before: dict[tuple[str, str], ClusterFacts] = {}

    def update(
        self,
        clusters: list[ClusterFacts],
        new: list[tuple[Batch, list[GroupElections]]],
        rates: Mapping[Asset, float],
        now: float,
        longest_break: float,
    ) -> None:
        """Set `rebalanced` in the new batches, and in the earlier ones of their runs."""
        current = {(cluster.domain, cluster.name): cluster for cluster in clusters if not cluster.absent}
        plans: dict[int, dict[Kind, int]] = {}

        def needed(cluster: ClusterFacts, kind: Kind) -> int:
            if id(cluster) not in plans:
                plans[id(cluster)] = self._moves_needed(cluster, rates)
            return plans[id(cluster)][kind]

        for batch, found in new:
            scope = batch.scope
            before, cluster = (known.get((scope.domain, scope.cluster)) for known in (self._before, current))
            if scope.kind == "meta" or before is None or cluster is None:
                continue
            run = self._run_of(batch, longest_break)
            # One election alone is no rebalancing, and planning is costly in a large system.
            is_alone = run is None and batch.elections == 1
            if run is None:
                can_choose = all(server.can_choose_leader for server in cluster.members)
                at_first = needed(before, scope.kind)
                run = _Run(can_choose, most_needed=at_first, still_needed=at_first, last_at=now)
                self._runs[scope].append(run)
            if now - run.last_at <= longest_break:
                run.last_at = now
            if not is_alone:
                run.still_needed = needed(cluster, scope.kind)
                run.most_needed = max(run.most_needed, run.still_needed)
            run.add(batch, found)
        for runs in self._runs.values():
            for run in runs:
                run.excuse(now)
            runs[:] = [run for run in runs if now - run.last_at <= max(longest_break, TERMS_LATE_SECONDS)]
        self._before = current

    def _run_of(self, batch: Batch, longest_break: float) -> _Run | None:
        """Return the batch's run: one that goes on, or whose tries a late reading of the terms now shows."""
        for run in reversed(self._runs[batch.scope]):
            if batch.at - run.last_at <= longest_break or batch.after < run.last_at:
                return run
        return None

"""Plans one run's stream moves, again and again, by what that run has learned."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.clock import Clock
from nats_balance.common.text import listing
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.model.snapshot import Asset, Group, StreamConfig
from nats_balance.planner.holds import Holds
from nats_balance.planner.move_plan import MoveGoal, MovePlan, plan_moves
from nats_balance.planner.safe_moves import SafeMoves, StreamMove
from nats_balance.reader.cluster_state import ClusterState


class MovePlanner:
    def __init__(self, goal: MoveGoal, credentials: MoveCredentials, clock: Clock) -> None:
        self.goal, self.credentials, self._clock = goal, credentials, clock
        self._configs_since: dict[StreamConfig, float] = {}

    def plan_for_any_login(self, state: ClusterState) -> MovePlan:
        return plan_moves(state.snapshot, state.domains, self.goal, self._unchanged_for(state))

    async def plan(self, state: ClusterState, skips: Callable[[Group], bool] = lambda _: False) -> MovePlan:
        """Plan without the accounts that no login may move. Refuses if an evacuation needs them."""
        goal, credentials = self.goal, self.credentials
        allowed = replace(
            goal,
            may_move=lambda asset: goal.may_move(asset) and credentials.may_be_allowed(asset),
            skips=skips,
        )
        unchanged_for = self._unchanged_for(state)
        while True:
            plan = plan_moves(state.snapshot, state.domains, allowed, unchanged_for)
            await credentials.find_logins(move.group.asset for move in plan.moves)
            barred = [move for move in plan.moves if not credentials.may_be_allowed(move.group.asset)]
            if not barred:
                return plan
            if needed := [move.group.asset for move in barred if goal.requires(move)]:
                raise self.no_credentials(needed)

    def checked(self, planned: StreamMove, state: ClusterState) -> StreamMove | None:
        """Return the move by the figures and tags of this state. None if it is no longer safe."""
        asset = planned.group.asset
        domain, cluster = state.domain_of(asset), state.cluster_of(planned.group)
        if domain is None or cluster is None or state.why_incomplete(asset):
            return None
        holds = Holds(state.snapshot, domain, self._unchanged_for(state))
        safe_moves = SafeMoves(domain, cluster, self.goal.emptied_in(domain.name), holds)
        stream = safe_moves.layout.streams.get(asset)
        if stream is None or planned.source not in stream.members:
            return None
        return safe_moves.move_towards(stream, planned.source, planned.destination)

    def no_credentials(self, streams: Sequence[Asset]) -> UnanswerableError:
        accounts = listing(sorted({asset.account for asset in streams}))
        step = (
            "Give the system account as a nats:// target or with --account, or else the owners with --account"
        )
        if self.credentials.problems:
            step = "Correct one of these logins, or give another with --account:"
        return UnanswerableError(
            f"no credentials may move the streams of {accounts}. {step}", self.credentials.problems
        )

    def _unchanged_for(self, state: ClusterState) -> dict[Asset, float]:
        """Return for how long each stream had had its config when this state's Raft logs were read."""
        now, configs = self._clock.now(), state.snapshot.stream_configs
        self._configs_since = {config: self._configs_since.get(config, now) for config in configs}
        return {config.asset: state.began - since for config, since in self._configs_since.items()}

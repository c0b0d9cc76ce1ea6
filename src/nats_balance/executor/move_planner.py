"""Plans one run's stream moves, again and again, by what that run has learned."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.clock import Clock
from nats_balance.common.text import listing
from nats_balance.executor.config_ages import ConfigAges
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.model.snapshot import Asset, Group
from nats_balance.planner.holds import Holds
from nats_balance.planner.move_plan import MoveGoal, MovePlan, plan_moves
from nats_balance.planner.safe_moves import SafeMoves, StreamMove
from nats_balance.reader.cluster_state import ClusterState


class MovePlanner:
    def __init__(self, goal: MoveGoal, credentials: MoveCredentials, clock: Clock) -> None:
        self.goal, self.credentials = goal, credentials
        self._config_ages = ConfigAges(clock)

    def plan_for_any_login(self, state: ClusterState) -> MovePlan:
        return plan_moves(state.snapshot, state.domains, self.goal, self._config_ages.at(state))

    async def plan(self, state: ClusterState, skips: Callable[[Group], bool] = lambda _: False) -> MovePlan:
        """Plan without the accounts that no login may move. Refuses if an evacuation needs them."""
        goal, credentials = self.goal, self.credentials
        allowed = replace(
            goal,
            may_move=lambda asset: goal.may_move(asset) and credentials.may_be_allowed(asset),
            skips=skips,
        )
        unchanged_for = self._config_ages.at(state)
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
        holds = Holds(state.snapshot, domain, self._config_ages.at(state))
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

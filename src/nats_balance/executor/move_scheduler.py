"""Decides which stream moves next. It checks each on a confirmed state, and plans again where it must."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import count, listing, size
from nats_balance.executor.events import Emit, Notice
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.stream_move import StreamMoveTask
from nats_balance.executor.tasks import StopError, Task
from nats_balance.model.snapshot import Asset
from nats_balance.planner.move_plan import MoveGoal, MovePlan, plan_moves
from nats_balance.planner.safe_moves import SafeMoves, StreamMove
from nats_balance.reader.cluster_state import ClusterState

_SPARE_MOVES = 10
"""With twice the first plan, the most that one run makes."""


@dataclass(frozen=True)
class Budget:
    moves: int | None = None
    bytes: int | None = None

    def allows(self, moves: Sequence[StreamMove]) -> bool:
        copied = sum(move.group.bytes for move in moves)
        return (self.moves is None or len(moves) <= self.moves) and (
            self.bytes is None or copied <= self.bytes
        )


async def plan_what_is_allowed(state: ClusterState, goal: MoveGoal, credentials: MoveCredentials) -> MovePlan:
    """Plan without the accounts that no login may move. Refuses if an evacuation needs them."""
    allowed = replace(goal, may_move=lambda asset: goal.may_move(asset) and credentials.may_be_allowed(asset))
    while True:
        plan = plan_moves(state.snapshot, state.domains, allowed)
        await credentials.find_logins(move.group.asset for move in plan.moves)
        barred = [move for move in plan.moves if not credentials.may_be_allowed(move.group.asset)]
        if not barred:
            return plan
        if needed := [move.group.asset for move in barred if goal.requires(move)]:
            raise no_credentials(needed, credentials)


def no_credentials(streams: Sequence[Asset], credentials: MoveCredentials) -> UnanswerableError:
    accounts = listing(sorted({asset.account for asset in streams}))
    return UnanswerableError(
        f"no credentials may move the streams of {accounts}. Give the system account as a nats:// target or "
        "with --account, or else the owners with --account",
        credentials.problems,
    )


class MoveScheduler:
    def __init__(
        self,
        plan: MovePlan,
        goal: MoveGoal,
        budget: Budget,
        credentials: MoveCredentials,
        guard: HealthGuard,
        emit: Emit,
    ) -> None:
        self.waiting = deque(plan.moves)
        self.started: list[StreamMoveTask] = []
        self.is_over_budget = False
        self._goal, self._budget, self._credentials = goal, budget, credentials
        self._guard, self._emit = guard, emit
        self._most = 2 * len(plan.moves) + _SPARE_MOVES
        self._strayed: set[Asset] = set()
        """The server sent these elsewhere. They move no more for evenness, or it could go on for ever."""

    async def next(self, running: Sequence[Task]) -> Task | None:
        moving = {task.subject for task in running}
        planned = next((move for move in self.waiting if move.group.asset not in moving), None)
        if running and (self.is_over_budget or planned is None or self._new_strays()):
            return None
        state = await self._guard.until_healthy(moving, planned.group.asset if planned else None)
        move = self._checked(planned, state) if planned and not self._new_strays() else None
        if move is None and running:
            return None
        if planned is None or move is None:
            await self._plan_again(state)
            if not self.waiting:
                return None
            # Planning takes time, so the move is checked on a newer poll.
            planned = self.waiting[0]
            move = self._checked(planned, await self._guard.until_healthy(moving, planned.group.asset))
            if move is None:
                raise StopError("the cluster changes faster than it can be planned; run this again")
        self.is_over_budget = not self._budget.allows([*(task.move for task in self.started), move])
        if self.is_over_budget:
            return None
        if len(self.started) >= self._most:
            raise StopError(
                f"{count(self._most, 'move')} have not been enough; see what else changes the cluster"
            )
        self.waiting.remove(planned)
        self.started.append(StreamMoveTask(move, self._credentials, self._guard))
        return self.started[-1]

    def _new_strays(self) -> list[StreamMoveTask]:
        return [
            task
            for task in self.started
            if task.arriving - {task.move.destination} and task.asset not in self._strayed
        ]

    def _checked(self, planned: StreamMove, state: ClusterState) -> StreamMove | None:
        """Return the move by the figures and tags of this state. None if it is no longer safe."""
        asset = planned.group.asset
        domain, cluster = state.domain_of(asset), state.cluster_of(planned.group)
        if domain is None or cluster is None or state.why_incomplete(asset):
            return None
        safe_moves = SafeMoves(domain, cluster, self._goal.emptied_in(domain.name))
        stream = safe_moves.layout.streams.get(asset)
        if stream is None or planned.source not in stream.members:
            return None
        return safe_moves.move_towards(stream, planned.source, planned.destination)

    async def _plan_again(self, state: ClusterState) -> None:
        strays = self._new_strays()
        self._strayed |= {task.asset for task in strays}
        may_move = self._goal.may_move
        goal = replace(self._goal, may_move=lambda asset: may_move(asset) and asset not in self._strayed)
        try:
            plan = await plan_what_is_allowed(state, goal, self._credentials)
            if self._strayed and not plan.moves:
                await self._require_even(state)
        except UnanswerableError as error:
            raise StopError(" ".join([f"a new plan failed: {error}", *error.details]).rstrip(".")) from None
        if plan.moves or self.waiting:
            why = "The server picked another destination" if strays else "The cluster has changed"
            self._emit(
                Notice(
                    f"{why}, so the rest is now {count(len(plan.moves), 'move')}, copying {size(plan.bytes)}."
                )
            )
        self.waiting = deque(plan.moves)

    async def _require_even(self, state: ClusterState) -> None:
        if (await plan_what_is_allowed(state, self._goal, self._credentials)).moves:
            self.waiting.clear()
            raise StopError(
                f"the server put {listing(sorted(self._strayed))} elsewhere than predicted, so the servers "
                "are not even yet. Give each server a tag of its own, or run this again"
            )

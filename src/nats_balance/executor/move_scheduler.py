"""Decides which stream moves next. It checks each on a confirmed state, and plans again where it must."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import count, listing, size
from nats_balance.executor.allowance import Allowance, Budget
from nats_balance.executor.events import Emit, Notice, Skipped, WaitingForHold
from nats_balance.executor.health_guard import HOLD_POLL_SECONDS, HealthGuard
from nats_balance.executor.move_planner import MovePlanner
from nats_balance.executor.move_verification import why_not_verified
from nats_balance.executor.run import Run
from nats_balance.executor.step_down_before_move import step_down_before
from nats_balance.executor.stream_move import StreamMoveTask
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.model.snapshot import Asset, Group
from nats_balance.planner.move_plan import MovePlan
from nats_balance.planner.safe_moves import StreamMove
from nats_balance.reader.cluster_state import ClusterState

_FIGURES_ARRIVE_SECONDS = 12
"""Each server tells the meta leader its used space every 10 s."""
_MOST_PLANS_FOR_A_MOVE = 2


class MoveScheduler:
    def __init__(
        self,
        plan: MovePlan,
        planner: MovePlanner,
        budget: Budget,
        run: Run,
        guard: HealthGuard,
        emit: Emit,
        verifies: bool = False,
    ) -> None:
        """`plan` is what the operator has agreed to."""
        self.waiting = deque(plan.moves)
        self.started: list[StreamMoveTask] = []
        self.skipped = {copy.group.asset for copy in plan.held}
        self.allowance = Allowance(plan.moves, budget)
        self.left: list[StreamMove] = []
        """In the end, the moves that the allowance had no room for."""
        self._planner, self._run, self._guard, self._emit = planner, run, guard, emit
        self._clock = guard.reader.clock
        self._verify = partial(why_not_verified, guard.reader, emit) if verifies else None
        self._verified: set[tuple[Asset, str]] = set()
        self._step_downs_tried: set[tuple[Asset, str]] = set()
        self._strayed: set[Asset] = set()
        """The server sent these elsewhere. They move no more for evenness, or it could go on for ever."""

    async def next(self, running: Sequence[Task]) -> Task | None:
        moving, plans = {task.subject for task in running}, 0
        while True:
            planned = next((move for move in self.waiting if move.group.asset not in moving), None)
            is_outdated = planned is None or bool(self._new_strays() or self._new_refusals())
            if running and is_outdated:
                return None
            state = await self._guard.until_ready_to_move(moving, planned.group.asset if planned else None)
            move = self._planner.checked(planned, state) if planned and not is_outdated else None
            if planned and move and self.allowance.has_room_for(move.group):
                is_ready = not (move.hold or self._needs_verifying(move))
                if is_ready and not self._seconds_until_figures_arrive(move, running):
                    return self._start(planned, move)
                if running:
                    return None
                await self._prepare_for(move)
                plans = 0
            elif running:
                return None
            elif (plans := plans + 1) > _MOST_PLANS_FOR_A_MOVE:
                raise StopError("the cluster changes faster than it can be planned; run this again")
            else:
                await self._plan_again(state)
                if not self.waiting:
                    return None

    def _start(self, planned: StreamMove, move: StreamMove) -> Task:
        self.waiting.remove(planned)
        self.allowance.take(move.group)
        self.started.append(
            StreamMoveTask(move, self._planner.credentials, self._run, self._guard, verify=self._verify)
        )
        return self.started[-1]

    def _seconds_until_figures_arrive(self, move: StreamMove, running: Sequence[Task]) -> float:
        """After a move that has made room on a candidate, the meta leader must hear of that first."""
        if not move.needs_fresh_figures:
            return 0
        now = self._clock.now()
        made_room = (task for task in self.started if task.move.source in move.candidates)
        last = max((now if task in running else task.followed_at for task in made_room), default=-math.inf)
        return max(0, last + _FIGURES_ARRIVE_SECONDS - now)

    def _needs_verifying(self, move: StreamMove) -> bool:
        return self._verify is not None and (move.group.asset, move.source) not in self._verified

    async def _prepare_for(self, move: StreamMove) -> None:
        if self._verify and self._needs_verifying(move):
            if reason := await self._verify(move.group):
                self._give_up(move, reason)
            self._verified.add((move.group.asset, move.source))
        elif not (move.hold and move.hold.needs_step_down):
            await self._wait_for(move)
        elif (move.group.asset, move.source) not in self._step_downs_tried:
            self._step_downs_tried.add((move.group.asset, move.source))
            await step_down_before(move, self._run, self._guard, self._emit)
        else:
            self._give_up(move, str(move.hold))

    def _give_up(self, move: StreamMove, reason: str) -> None:
        self._skip(Skipped.of(move, reason))
        # The rest of the plan may count on that move.
        self.waiting.clear()

    async def _wait_for(self, move: StreamMove) -> None:
        if move.hold:
            self._emit(WaitingForHold(move.group, move.hold))
        await self._clock.sleep(self._seconds_until_figures_arrive(move, ()) or HOLD_POLL_SECONDS)
        await self._guard.rest()

    def _new_strays(self) -> set[Asset]:
        return {
            task.asset for task in self.started if task.arriving - {task.move.destination}
        } - self._strayed

    def _new_refusals(self) -> list[StreamMoveTask]:
        return [
            task for task in self.started if task.state is State.REFUSED and task.asset not in self.skipped
        ]

    async def _plan_again(self, state: ClusterState) -> None:
        why = "The server picked another destination" if self._new_strays() else "The cluster has changed"
        self._strayed |= self._new_strays()
        for task in self._new_refusals():
            why = "A move was refused"
            self.skipped.add(task.asset)
            self.allowance.give_back(task.move.group)
        try:
            plan = await self._plan_all(state)
            self.left = plan.moves
            if plan.moves and not self.allowance.has_room_for(plan.moves[0].group):
                why = "Not every move fits into this run"
                plan = await self._planner.plan(
                    state, lambda stream: self._stays(stream) or not self.allowance.has_room_for(stream)
                )
            if self._strayed and not plan.moves:
                await self._require_even(state)
        except UnanswerableError as error:
            raise StopError(" ".join([f"a new plan failed: {error}", *error.details]).rstrip(".")) from None
        if plan.moves or (self.waiting and not self.left):
            rest = f"{count(len(plan.moves), 'move')}, copying {size(plan.bytes)}"
            self._emit(Notice(f"{why}, so the rest is now {rest}."))
        self.waiting = deque(plan.moves)

    async def _plan_all(self, state: ClusterState) -> MovePlan:
        """Plan for every stream that any run with this budget could move, and report the others."""
        while True:
            plan = await self._planner.plan(state, self._stays)
            for copy in plan.held:
                self._skip(Skipped.held_back(copy))
            too_large = [move for move in plan.moves if self.allowance.budget.is_too_small_for(move.group)]
            if not too_large:
                return plan
            for move in too_large:
                reason = f"its {size(move.group.bytes)} are more than --max-bytes"
                self._skip(Skipped(move.group, "move", move.source, move.destination, reason))

    def _skip(self, skipped: Skipped) -> None:
        if skipped.group.asset not in self.skipped:
            self.skipped.add(skipped.group.asset)
            self._emit(skipped)

    def _stays(self, stream: Group) -> bool:
        must_leave = self._planner.goal.emptied_in(stream.asset.domain).intersection(stream.members)
        return stream.asset in self.skipped or (stream.asset in self._strayed and not must_leave)

    async def _require_even(self, state: ClusterState) -> None:
        moves = (await self._planner.plan(state, lambda stream: stream.asset in self.skipped)).moves
        has_budget = any(self.allowance.has_budget_for(move.group) for move in moves)
        if has_budget and not any(map(self._planner.goal.requires, moves)):
            self.waiting.clear()
            raise StopError(
                f"the server put {listing(sorted(self._strayed))} elsewhere than predicted, so the servers "
                "are not even yet. Give each server a tag of its own, or run this again"
            )

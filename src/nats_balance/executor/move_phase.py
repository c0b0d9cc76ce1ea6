"""The part of `apply` that moves streams."""

from typing import NamedTuple

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.analysis.readiness import require_healthy
from nats_balance.common.text import listing
from nats_balance.executor.events import Emit, GoalMissed, MovesEnded, Skipped
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.move_planner import MovePlanner
from nats_balance.executor.move_scheduler import MoveScheduler
from nats_balance.executor.runner import Runner
from nats_balance.executor.tasks import State, StopError
from nats_balance.executor.wait_for_moves import until_nothing_moves
from nats_balance.planner.move_plan import MoveGoal, MovePlan
from nats_balance.reader.reader import Reader


class FirstPlan(NamedTuple):
    plan: MovePlan
    without_login: list[Skipped]


async def plan_allowed_moves(reader: Reader, planner: MovePlanner, emit: Emit) -> FirstPlan:
    """Wait for earlier moves, plan, and try the logins."""
    credentials = planner.credentials
    try:
        state = await until_nothing_moves(HealthGuard(reader), emit)
        require_healthy(state.snapshot, state.domains)
        plan = planner.plan_for_any_login(state)
        await credentials.find_logins(move.group.asset for move in plan.moves)
        barred = [move for move in plan.moves if not credentials.may_be_allowed(move.group.asset)]
        if barred:
            plan = await planner.plan(state)
    except StopError as error:
        raise UnanswerableError(f"nothing was moved: {error}") from None
    if barred and not plan.moves:
        raise planner.no_credentials([move.group.asset for move in barred])
    if plan.held and not plan.moves:
        raise plan.refusal()
    if barred:
        accounts = listing(sorted({move.group.asset.account for move in barred}))
        plan.notes.append(f"Skipping the streams of {accounts}: no credentials may move them (--account).")
        plan.notes += credentials.problems
    plan.notes += credentials.warnings
    return FirstPlan(plan, [Skipped.without_login(move) for move in barred])


async def make_moves(scheduler: MoveScheduler, runner: Runner, goal: MoveGoal, emit: Emit) -> bool:
    """Carry out the scheduler's moves. Returns whether the run may go on."""
    if not await runner.run():
        return False
    made, left = [task.move for task in scheduler.started if task.state is State.DONE], scheduler.left
    is_over_budget = not any(scheduler.allowance.has_budget_for(move.group) for move in left)
    emit(MovesEnded(made, left, is_over_budget, len(scheduler.skipped)))
    if any(map(goal.requires, left)):
        emit(GoalMissed("The evacuation is not complete. Run it again to go on from here."))
        return False
    return True

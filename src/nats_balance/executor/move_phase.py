"""The part of `apply` that moves streams."""

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.analysis.readiness import require_healthy
from nats_balance.common.text import listing
from nats_balance.executor.events import Emit, GoalMissed, MovesEnded
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.move_scheduler import Budget, MoveScheduler, no_credentials, plan_what_is_allowed
from nats_balance.executor.runner import Runner
from nats_balance.executor.tasks import StopError
from nats_balance.executor.wait_for_moves import until_nothing_moves
from nats_balance.planner.move_plan import MoveGoal, MovePlan, plan_moves
from nats_balance.reader.reader import Reader


async def plan_allowed_moves(
    reader: Reader, goal: MoveGoal, credentials: MoveCredentials, emit: Emit
) -> tuple[MovePlan, bool]:
    """Wait for earlier moves, and plan. Also returns whether an account was skipped for want of a login."""
    try:
        state = await until_nothing_moves(HealthGuard(reader), emit)
        require_healthy(state.snapshot, state.domains)
        plan = plan_moves(state.snapshot, state.domains, goal)
        streams = [move.group.asset for move in plan.moves]
        await credentials.find_logins(streams)
        barred = [stream for stream in streams if not credentials.may_be_allowed(stream)]
        if not barred:
            return plan, False
        plan = await plan_what_is_allowed(state, goal, credentials)
    except StopError as error:
        raise UnanswerableError(f"nothing was moved: {error}") from None
    if not plan.moves:
        raise no_credentials(barred, credentials)
    accounts = listing(sorted({stream.account for stream in barred}))
    plan.notes.append(f"Skipping the streams of {accounts}: no credentials may move them (--account).")
    return plan, True


async def make_moves(
    reader: Reader,
    plan: MovePlan,
    goal: MoveGoal,
    credentials: MoveCredentials,
    emit: Emit,
    budget: Budget,
    pace: float,
    parallel: int,
) -> bool:
    """Carry out a plan that was made from the reader's latest state. Returns whether the run may go on."""
    guard = HealthGuard(reader)
    scheduler = MoveScheduler(plan, goal, budget, credentials, guard, emit)
    if not await Runner(scheduler, guard, emit, pace, parallel).run():
        return False
    made = [task.move for task in scheduler.started]
    over_budget = list(scheduler.waiting) if scheduler.is_over_budget else []
    emit(MovesEnded(made, over_budget))
    if any(map(goal.requires, over_budget)):
        emit(GoalMissed("The evacuation is not complete. Run it again to go on from here."))
        return False
    return bool(made) or not over_budget

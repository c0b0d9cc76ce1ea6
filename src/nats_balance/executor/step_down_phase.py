"""The part of `apply` that moves leaders."""

from collections.abc import Mapping, Sequence

from nats_balance.common.text import count
from nats_balance.config.access import AccountLogin
from nats_balance.executor.accounts import connections
from nats_balance.executor.events import Emit, Notice, StepDownsEnded
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.runner import Runner
from nats_balance.executor.step_down import StepDownScheduler, owner
from nats_balance.planner.plan import StepDown
from nats_balance.reader.reader import Reader

_ROUNDS = 2


async def make_step_downs(
    reader: Reader, steps: Sequence[StepDown], logins: Mapping[str, AccountLogin], emit: Emit, pace: float
) -> bool:
    """Make step-downs that were planned from the reader's latest state. Returns whether all have landed."""
    guard, owners = HealthGuard(reader), sorted({owner(step, reader.latest.snapshot) for step in steps})
    due, missed = steps, 0
    async with connections(logins, owners, reader) as accounts:
        for round_number in range(_ROUNDS):
            if round_number:
                emit(Notice(f"Making {count(len(due), 'step-down')} again, after a later election."))
            scheduler = StepDownScheduler(due, accounts, guard, pace)
            runner = Runner(scheduler, guard, emit, pace)
            if not await runner.run():
                return False
            missed += len(due) - runner.succeeded
            due = scheduler.undone()
            if not due:
                break
    missed += len(due)
    emit(StepDownsEnded(len(steps), missed))
    return not missed

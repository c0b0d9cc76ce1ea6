"""The part of `apply` that moves leaders."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import count, listing
from nats_balance.config.access import AccountLogin
from nats_balance.executor.accounts import connections
from nats_balance.executor.events import Emit, Notice, Skipped, StepDownsEnded
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.runner import Runner
from nats_balance.executor.step_down_scheduler import StepDownScheduler, owner
from nats_balance.model.snapshot import Snapshot
from nats_balance.planner.plan import StepDown

_ROUNDS = 2


def with_credentials(
    planned: Sequence[StepDown], logins: Mapping[str, AccountLogin], snapshot: Snapshot, emit: Emit
) -> list[StepDown]:
    """Return the step-downs that there is a login for, and report the others."""
    skipped = [step for step in planned if owner(step, snapshot) not in logins]
    for step in skipped:
        emit(Skipped.without_login(step))
    for account, number in sorted(Counter(owner(step, snapshot) for step in skipped).items()):
        what = f"{count(number, 'step-down')} in account {account}"
        emit(Notice(f"Skipping {what}: it has no credentials (--account)."))
    if skipped and (unknown := sorted(logins.keys() - _accounts(snapshot))):
        emit(Notice(f"There are credentials for {listing(unknown)}, but no account has that id."))
    return [step for step in planned if owner(step, snapshot) in logins]


def require_any_credentials(logins: Mapping[str, AccountLogin], snapshot: Snapshot) -> None:
    if _accounts(snapshot).isdisjoint(logins):
        raise UnanswerableError(
            "nothing can be moved without an account's credentials; give --account ID=URL, or "
            "`accounts` in the config"
        )


def _accounts(snapshot: Snapshot) -> set[str]:
    return {*snapshot.accounts, *(domain.system_account for domain in snapshot.domains)}


async def make_step_downs(
    steps: Sequence[StepDown],
    logins: Mapping[str, AccountLogin],
    run: Run,
    guard: HealthGuard,
    emit: Emit,
    pace: float,
) -> bool:
    """Make step-downs that were planned from the reader's latest state. Returns whether all have landed."""
    owners = sorted({owner(step, guard.reader.latest.snapshot) for step in steps})
    due, missed = steps, 0
    async with connections(logins, owners, guard.reader) as accounts:
        for round_number in range(_ROUNDS):
            if round_number:
                emit(Notice(f"Making {count(len(due), 'step-down')} again, after a later election."))
            scheduler = StepDownScheduler(due, accounts, run, guard, emit, pace)
            runner = Runner(scheduler, guard, emit, pace)
            if not await runner.run():
                return False
            missed += len(due) - runner.succeeded
            due = scheduler.undone()
            if not due:
                break
    for step in due:
        emit(Skipped.of(step, "its group elected another leader afterwards", is_in_a_notice=True))
    missed += len(due)
    emit(StepDownsEnded(len(steps), missed))
    return not missed

"""Takes a stream's leadership off the server that it is about to leave."""

from nats_balance.config.values import ConfigError
from nats_balance.executor.accounts import connections
from nats_balance.executor.events import Emit, Notice, SteppedDownForMove
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.step_down import StepDownTask
from nats_balance.planner.plan import StepDown
from nats_balance.planner.safe_moves import StreamMove

_PAUSE_BETWEEN_TRIES = 0.2


async def step_down_before(move: StreamMove, run: Run, guard: HealthGuard, emit: Emit) -> None:
    """Try it, if there is a login of the owner. The next check of the move shows whether it has worked."""
    stream, account, logins = move.group, move.group.asset.account, guard.reader.config.accounts
    if account not in logins:
        return
    # The move was checked on a state in which every member is healthy.
    step = StepDown(stream, min(set(stream.members) - {move.source}))
    try:
        async with connections(logins, [account], guard.reader) as opened:
            task = StepDownTask(step, opened[account], run, guard, _PAUSE_BETWEEN_TRIES)
            await task.start()
    except ConfigError as error:
        emit(Notice(f"{stream.asset} cannot be stepped down: {error}."))
    else:
        emit(SteppedDownForMove(task))

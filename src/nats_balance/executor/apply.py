"""The `apply` operation: it moves streams if asked to, then leaders, and then checks what it promised."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.lookup import find_server, require_a_view
from nats_balance.analysis.readiness import why_too_young
from nats_balance.config.access import AccountLogin
from nats_balance.config.schema import Filters
from nats_balance.executor.allowance import Budget
from nats_balance.executor.events import Emit, HeldBack, MovesPlanned, Notice, Skipped, StepDownsPlanned
from nats_balance.executor.final_checks import confirm_drained, confirm_empty
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.move_phase import make_moves, plan_allowed_moves
from nats_balance.executor.move_planner import MovePlanner
from nats_balance.executor.move_scheduler import MoveScheduler
from nats_balance.executor.run import Run
from nats_balance.executor.runner import Runner
from nats_balance.executor.step_down_phase import make_step_downs, require_any_credentials, with_credentials
from nats_balance.model.snapshot import Asset
from nats_balance.planner.move_plan import MovePlan, move_goal
from nats_balance.planner.plan import StepDown, make_plan
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.lock import LockHeldError
from nats_balance.reader.reader import Reader
from nats_balance.reconcile.filtering import require_a_matching_account

Approve = Callable[[MovePlan | Sequence[StepDown]], Awaitable[bool]]
"""Asked once, before the first change. A yes to stream moves covers the step-downs after them."""


@dataclass(frozen=True)
class ApplyOptions:
    drain: Sequence[str] = ()
    evacuate: Sequence[str] = ()
    move_streams: bool = False
    filters: Filters = field(default_factory=Filters)
    """Which streams may move for balance."""
    rates: Mapping[Asset, float] | None = None
    """With them, it balances by load."""
    pace: float = 1
    parallel: int = 1
    budget: Budget = field(default_factory=Budget)
    min_uptime: float | None = None
    strict: bool = False
    """Anything that is skipped for want of credentials is a failure."""
    verify: bool = False
    """Read each stream's copies before and after its move."""

    @property
    def moves_data(self) -> bool:
        return bool(self.evacuate or self.move_streams)


async def apply(reader: Reader, options: ApplyOptions, emit: Emit, approve: Approve) -> bool:
    """Plan and make the changes, and return whether all is done. Raises UserError if it cannot plan."""
    # This poll only finds the servers. The state to plan from must be newer than the lock.
    state = await reader.read()
    if reason := why_too_young(state.snapshot, options.min_uptime or 0):
        emit(HeldBack(reason))
        return False
    require_a_view(state.snapshot, state.domains)
    try:
        async with Run(reader, "apply", emit) as run:
            return await _Apply(reader, options, run, emit, approve).run()
    except LockHeldError as error:
        emit(HeldBack(str(error)))
        return False


class _Apply:
    def __init__(self, reader: Reader, options: ApplyOptions, run: Run, emit: Emit, approve: Approve) -> None:
        self._reader, self._options, self._run, self._emit = reader, options, run, emit
        self._approve = approve
        self._logins: dict[str, AccountLogin] = dict(reader.config.accounts)
        self._is_approved = self._lacks_credentials = self._has_skipped_a_move = False

    async def run(self) -> bool:
        options = self._options
        # Every stream takes room, and a drain or an evacuation is about all of them.
        state = await self._read(Filters() if options.moves_data else options.filters)
        require_a_view(state.snapshot, state.domains)
        for name in options.drain:
            # A mistyped name must show before any data has moved.
            find_server(state.domains, name)
        if options.moves_data:
            if not await self._move_streams(state):
                return False
            state = await self._read(options.filters)
        if not await self._move_leaders(state):
            return False
        if options.drain or options.evacuate:
            state = await self._read(Filters())
            if not (
                confirm_drained(state, options.drain, self._emit)
                and confirm_empty(state, options.evacuate, self._emit)
            ):
                return False
        return not (self._has_skipped_a_move or (options.strict and self._lacks_credentials))

    async def _read(self, filters: Filters) -> ClusterState:
        self._reader.use_filters(filters)
        state = await self._reader.read_confirmed()
        require_a_matching_account(state.snapshot, filters)
        return state

    async def _move_streams(self, state: ClusterState) -> bool:
        """Return whether the leaders may be planned next."""
        options, reader, emit = self._options, self._reader, self._emit
        goal = move_goal(
            state.domains, options.evacuate, options.move_streams, options.filters, options.rates
        )
        async with MoveCredentials(reader) as credentials:
            planner = MovePlanner(goal, credentials, reader.clock)
            plan, without_login = await plan_allowed_moves(reader, planner, emit)
            self._lacks_credentials = bool(without_login)
            emit(MovesPlanned(plan))
            for skipped in (*without_login, *map(Skipped.held_back, plan.held)):
                emit(skipped)
            if plan.moves and not (await self._ask_once(plan) and await self._make_moves(plan, planner)):
                return False
        # What may move streams also hands over the meta group.
        for domain in state.snapshot.domains:
            if domain.system_account and (login := credentials.system_login(domain.name)):
                self._logins.setdefault(domain.system_account, login)
        return True

    async def _make_moves(self, plan: MovePlan, planner: MovePlanner) -> bool:
        options, guard = self._options, HealthGuard(self._reader)
        scheduler = MoveScheduler(plan, planner, options.budget, self._run, guard, self._emit, options.verify)
        runner = Runner(scheduler, guard, self._emit, options.pace, options.parallel)
        may_go_on = await make_moves(scheduler, runner, planner.goal, self._emit)
        self._has_skipped_a_move = bool(scheduler.skipped)
        return may_go_on

    async def _move_leaders(self, state: ClusterState) -> bool:
        """Return whether every step-down for which there are credentials has landed."""
        options, snapshot = self._options, state.snapshot
        plan = make_plan(snapshot, state.domains, [*options.drain, *options.evacuate], rates=options.rates)
        self._emit(StepDownsPlanned(plan))
        for notice in snapshot.notices:
            self._emit(Notice(notice))
        planned = [*plan.meta_moves, *plan.moves]
        steps = with_credentials(planned, self._logins, snapshot, self._emit)
        self._lacks_credentials |= len(steps) < len(planned)
        if planned and not options.moves_data:
            require_any_credentials(self._logins, snapshot)
        if not steps:
            return True
        if not await self._ask_once(steps):
            return False
        guard = HealthGuard(self._reader)
        return await make_step_downs(steps, self._logins, self._run, guard, self._emit, options.pace)

    async def _ask_once(self, work: MovePlan | Sequence[StepDown]) -> bool:
        self._is_approved = self._is_approved or await self._approve(work)
        return self._is_approved

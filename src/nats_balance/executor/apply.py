"""The `apply` operation: it moves streams if asked to, then leaders, and then checks what it promised."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.common.text import count, listing
from nats_balance.config.access import AccountLogin
from nats_balance.config.schema import Filters
from nats_balance.executor.events import Emit, HeldBack, MovesPlanned, Notice, StepDownsPlanned
from nats_balance.executor.final_checks import confirm_drained, confirm_empty
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.move_phase import make_moves, plan_allowed_moves
from nats_balance.executor.move_scheduler import Budget
from nats_balance.executor.step_down import owner
from nats_balance.executor.step_down_phase import make_step_downs
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.move_plan import MovePlan, move_goal
from nats_balance.planner.plan import StepDown, make_plan
from nats_balance.reader.cluster_state import ClusterState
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
    min_uptime: float = 0
    strict: bool = False
    """Anything that is skipped for want of credentials is a failure."""

    @property
    def moves_data(self) -> bool:
        return bool(self.evacuate or self.move_streams)


async def apply(reader: Reader, options: ApplyOptions, emit: Emit, approve: Approve) -> bool:
    """Plan and make the changes, and return whether all is done. Raises UserError if it cannot plan."""
    return await _Apply(reader, options, emit, approve).run()


class _Apply:
    def __init__(self, reader: Reader, options: ApplyOptions, emit: Emit, approve: Approve) -> None:
        self._reader, self._options, self._emit, self._approve = reader, options, emit, approve
        self._logins: dict[str, AccountLogin] = dict(reader.config.accounts)
        self._is_approved = self._has_skipped = False

    async def run(self) -> bool:
        options = self._options
        # Every stream takes room, and a drain or an evacuation is about all of them.
        state = await self._read(Filters() if options.moves_data else options.filters)
        members = (server for server in state.snapshot.servers if server.member and server.answered)
        if young := [server.name for server in members if (server.uptime or 0) < options.min_uptime]:
            self._emit(HeldBack(young, options.min_uptime))
            return False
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
        return not (options.strict and self._has_skipped)

    async def _read(self, filters: Filters) -> ClusterState:
        self._reader.use_filters(filters)
        state = await self._reader.read_confirmed()
        require_a_matching_account(state.snapshot, filters)
        return state

    async def _move_streams(self, state: ClusterState) -> bool:
        """Return whether the leaders may be planned next."""
        options, reader = self._options, self._reader
        goal = move_goal(
            state.domains, options.evacuate, options.move_streams, options.filters, options.rates
        )
        async with MoveCredentials(reader) as credentials:
            plan, self._has_skipped = await plan_allowed_moves(reader, goal, credentials, self._emit)
            self._emit(MovesPlanned(plan))
            if plan.moves:
                if not await self._ask_once(plan):
                    return False
                if not await make_moves(
                    reader,
                    plan,
                    goal,
                    credentials,
                    self._emit,
                    options.budget,
                    options.pace,
                    options.parallel,
                ):
                    return False
        # What may move streams also hands over the meta group.
        for domain in state.snapshot.domains:
            if domain.system_account and (login := credentials.system_login(domain.name)):
                self._logins.setdefault(domain.system_account, login)
        return True

    async def _move_leaders(self, state: ClusterState) -> bool:
        """Return whether every step-down for which there are credentials has landed."""
        options, snapshot = self._options, state.snapshot
        plan = make_plan(snapshot, state.domains, [*options.drain, *options.evacuate], rates=options.rates)
        self._emit(StepDownsPlanned(plan))
        for notice in snapshot.notices:
            self._emit(Notice(notice))
        steps = self._with_credentials([*plan.meta_moves, *plan.moves], snapshot)
        if not steps:
            return True
        if not await self._ask_once(steps):
            return False
        return await make_step_downs(self._reader, steps, self._logins, self._emit, options.pace)

    def _with_credentials(self, planned: list[StepDown], snapshot: Snapshot) -> list[StepDown]:
        """Return the step-downs that there is a login for, and report the others."""
        skipped = Counter(
            account for step in planned if (account := owner(step, snapshot)) not in self._logins
        )
        if not skipped:
            return planned
        self._has_skipped = True
        for account, number in sorted(skipped.items()):
            what = f"{count(number, 'step-down')} in account {account}"
            self._emit(Notice(f"Skipping {what}: it has no credentials (--account)."))
        known = {*snapshot.accounts, *(domain.system_account for domain in snapshot.domains)}
        if unknown := sorted(self._logins.keys() - known):
            self._emit(Notice(f"There are credentials for {listing(unknown)}, but no account has that id."))
        if not self._options.moves_data and known.isdisjoint(self._logins):
            raise UnanswerableError(
                "nothing can be moved without an account's credentials; give --account ID=URL, or "
                "`accounts` in the config"
            )
        return [step for step in planned if owner(step, snapshot) in self._logins]

    async def _ask_once(self, work: MovePlan | Sequence[StepDown]) -> bool:
        self._is_approved = self._is_approved or await self._approve(work)
        return self._is_approved

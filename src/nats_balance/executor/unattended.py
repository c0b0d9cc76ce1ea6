"""`apply --unattended`: it evens out leaders while a check warns, and otherwise holds back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from nats_balance.analysis.lookup import UnanswerableError, require_a_view
from nats_balance.analysis.readiness import unhealthy_streams, why_too_young, why_unhealthy
from nats_balance.common.failures import UserError
from nats_balance.common.text import listing
from nats_balance.executor.apply import ApplyOptions
from nats_balance.executor.events import Emit, HeldBack, NothingWarns, Notice, Skipped, StepDownsPlanned
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.step_down_phase import make_step_downs, require_any_credentials, with_credentials
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.plan import Plan
from nats_balance.planner.unattended import plan_unattended
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.lock import LockHeldError
from nats_balance.reader.reader import Reader
from nats_balance.reconcile.filtering import require_a_matching_account

_AFTER_A_RESTART_SECONDS = 600
_STARTED_TOGETHER_SECONDS = 5

MeasureRates = Callable[[], Awaitable[Mapping[Asset, float] | None]]
"""Returns None for a plan by count."""


async def apply_unattended(
    reader: Reader, options: ApplyOptions, emit: Emit, measure_rates: MeasureRates
) -> bool:
    """Return False only if something failed. Raises UserError if it cannot read the cluster or log in."""
    try:
        options = replace(options, rates=await measure_rates())
    except UnanswerableError:
        # There are no rates while a server is away, and that is a reason to hold back.
        if await _ready_state(reader, options, emit):
            raise
        return True
    # Most runs find nothing to do, and must not keep an operator from the lock.
    if not await _plan(reader, options, emit):
        return True
    try:
        async with Run(reader, "apply", emit) as run:
            plan = await _plan(reader, options, emit)
            return not plan or await _rebalance(plan, reader, options, run, emit)
    except LockHeldError as error:
        emit(HeldBack(str(error)))
        return True


async def _ready_state(reader: Reader, options: ApplyOptions, emit: Emit) -> ClusterState | None:
    """Return a state in which leaders may move, or else report why the run holds back."""
    state = await reader.read_confirmed()
    require_a_view(state.snapshot, state.domains)
    require_a_matching_account(state.snapshot, options.filters)
    if reason := _why_hold_back(state, options.min_uptime):
        emit(HeldBack(reason))
        return None
    return state


async def _plan(reader: Reader, options: ApplyOptions, emit: Emit) -> Plan | None:
    """Return a plan that has step-downs, or else report why there is none."""
    state = await _ready_state(reader, options, emit)
    if state is None:
        return None
    plan = plan_unattended(state.snapshot, state.domains, _left_out(state), options.rates)
    if plan.moves:
        return plan
    _report_left_out(state, emit)
    emit(StepDownsPlanned(plan) if plan.loads else NothingWarns())
    return None


async def _rebalance(plan: Plan, reader: Reader, options: ApplyOptions, run: Run, emit: Emit) -> bool:
    state, logins = reader.latest, reader.config.accounts
    _report_left_out(state, emit)
    emit(StepDownsPlanned(plan))
    for notice in state.snapshot.notices:
        emit(Notice(notice))
    steps = with_credentials(plan.moves, logins, state.snapshot, emit)
    require_any_credentials(logins, state.snapshot)
    guard = HealthGuard(reader, _left_out(state))
    try:
        has_landed = not steps or await make_step_downs(steps, logins, run, guard, emit, options.pace)
    except UserError:
        if await _was_interrupted(guard, emit):
            return True
        raise
    if not has_landed:
        return await _was_interrupted(guard, emit)
    return not (options.strict and len(steps) < len(plan.moves))


async def _was_interrupted(guard: HealthGuard, emit: Emit) -> bool:
    """Whether a server has stopped under the run. That is a reason to hold back, and no failure."""
    name = guard.lost_member(await guard.read(confirmed=True))
    if name:
        emit(HeldBack(f"{name} has stopped, restarted or left"))
    return bool(name)


def _why_hold_back(state: ClusterState, min_uptime: float | None) -> str:
    if min_uptime is None:
        # Between two servers of a rolling restart, all look healthy.
        min_uptime = 0 if _started_together(state.snapshot) else _AFTER_A_RESTART_SECONDS
    return why_unhealthy(state.domains, _left_out(state)) or why_too_young(state.snapshot, min_uptime)


def _started_together(snapshot: Snapshot) -> bool:
    uptimes = [server.uptime or 0 for server in snapshot.servers if server.member]
    return max(uptimes) - min(uptimes) <= _STARTED_TOGETHER_SECONDS


def _left_out(state: ClusterState) -> set[Asset]:
    return {stream for domain in state.domains for stream in unhealthy_streams(domain)}


def _report_left_out(state: ClusterState, emit: Emit) -> None:
    streams = sorted(_left_out(state))
    if streams:
        emit(Notice(f"Leaving out what is not healthy, with its consumers: {listing(streams, 20)}."))
    for stream in filter(None, map(state.group, streams)):
        reason = state.why_incomplete(stream.asset) or "it is not healthy"
        emit(Skipped(stream, "step_down", stream.leader, None, reason, is_in_a_notice=True))

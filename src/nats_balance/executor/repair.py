"""The `repair` operation. It verifies, makes one new copy, and begins again until nothing is damaged.

Each round starts from what the cluster shows, so a run that follows a killed one needs nothing else.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from nats_balance.analysis.lookup import UnanswerableError, require_a_view
from nats_balance.analysis.readiness import unhealthy_streams, why_unhealthy
from nats_balance.common.text import listing
from nats_balance.executor.accounts import AccountConnection
from nats_balance.executor.diagnosis import Diagnoser, Diagnosis
from nats_balance.executor.events import (
    Emit,
    HeldBack,
    Notice,
    RepairEnded,
    RepairPlanned,
    Step,
    WaitingForHold,
)
from nats_balance.executor.health_guard import HOLD_POLL_SECONDS, HealthGuard
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.move_harm import why_consumer_is_back
from nats_balance.executor.run import Run
from nats_balance.executor.runner import Runner
from nats_balance.executor.scaling import ScalingTask
from nats_balance.executor.step_down import StepDownTask
from nats_balance.executor.stream_move import StreamMoveTask
from nats_balance.executor.tasks import StopError, Task
from nats_balance.executor.verify import find_streams
from nats_balance.executor.wait_for_moves import until_nothing_moves
from nats_balance.model.snapshot import Asset
from nats_balance.model.verification import RepairMark
from nats_balance.planner.plan import StepDown
from nats_balance.planner.rebuild import Rebuild, next_rebuild
from nats_balance.planner.repair import RepairPlan, plan_repair
from nats_balance.reader.lock import LockHeldError
from nats_balance.reader.reader import Reader
from nats_balance.transport.errors import ReadError
from nats_balance.verify.logins import Logins

Approve = Callable[[RepairPlan], Awaitable[bool]]
_PAUSE_SECONDS = 0.2
_ROUNDS_PER_REPLICA = 2


async def repair(reader: Reader, name: str, keep: str | None, emit: Emit, approve: Approve) -> bool:
    """Return whether the stream is verified in the end. Raises UserError if it refuses to begin."""
    state = await reader.read()
    require_a_view(state.snapshot, state.domains)
    try:
        async with Run(reader, "repair", emit) as run, Logins(reader) as logins:
            await reader.read_confirmed()
            asset = find_streams(reader, [name])[0].asset
            async with MoveCredentials(reader) as credentials:
                return await _Repair(asset, keep, reader, run, logins, credentials, emit).run(approve)
    except LockHeldError as error:
        emit(HeldBack(str(error)))
        return False


class _Repair:
    """It is its runner's scheduler."""

    waiting: Sequence[Step] = ()

    def __init__(
        self,
        asset: Asset,
        keep: str | None,
        reader: Reader,
        run: Run,
        logins: Logins,
        credentials: MoveCredentials,
        emit: Emit,
    ) -> None:
        self._asset, self._reader, self._run, self._emit = asset, reader, run, emit
        self._logins, self._credentials = logins, credentials
        # One bad disk damages many streams, and none of them may block the repair of another.
        unhealthy = {own for domain in reader.latest.domains for own in unhealthy_streams(domain)}
        self._left_out = {asset, *unhealthy}
        self._guard = HealthGuard(reader, self._left_out)
        self._diagnoser = Diagnoser(asset, keep, reader, logins, emit)
        self._newest: set[str] = set()
        """The servers whose copies the last round has made."""

    async def run(self, approve: Approve) -> bool:
        try:
            await self._until_it_may_begin()
            diagnosis = await self._diagnoser.diagnose()
            if not diagnosis.needs_repair:
                self._emit(RepairEnded(f"{self._asset} needs no repair{diagnosis.caveat}."))
                return True
            rebuild = None if diagnosis.mark else await self._next_rebuild(diagnosis)
        except (StopError, ReadError, UnanswerableError) as error:
            raise UnanswerableError(f"refusing to repair {self._asset}: {error}") from None
        plan = plan_repair(diagnosis.situation, diagnosis.result, rebuild)
        self._emit(RepairPlanned(plan))
        if not await approve(plan):
            return False
        self._tasks = self._all_tasks(diagnosis, is_move_agreed=bool(rebuild and rebuild.move))
        return await Runner(self, self._guard, self._emit, _PAUSE_SECONDS).run()

    async def next(self, running: Sequence[Task]) -> Task | None:
        try:
            return await anext(self._tasks, None)
        except (ReadError, UnanswerableError) as error:
            raise StopError(str(error)) from None

    async def _until_it_may_begin(self) -> None:
        state = self._reader.latest
        if self._asset.account not in self._reader.config.accounts:
            raise StopError(f"it needs the login of account {self._asset.account}; give one with --account")
        if reason := why_unhealthy(state.domains, self._left_out):
            raise StopError(f"{reason}. `nats-balance check` says what to do")
        await until_nothing_moves(self._guard, self._emit, only=self._asset)

    async def _next_rebuild(self, diagnosis: Diagnosis) -> Rebuild:
        rebuild = next_rebuild(diagnosis.situation)
        if rebuild.move:
            await self._credentials.find_logins([self._asset])
            if not self._credentials.may_be_allowed(self._asset):
                problems = " ".join(self._credentials.problems).rstrip(".")
                raise StopError(f"the copy must move to a spare server, and no login may move it. {problems}")
        return rebuild

    async def _all_tasks(self, diagnosis: Diagnosis, is_move_agreed: bool) -> AsyncIterator[Task]:
        before = diagnosis.situation.family
        for round_number in range(_ROUNDS_PER_REPLICA * diagnosis.situation.stream.size + 1):
            if round_number:
                self._emit(Notice("That was not the last step, so the repair goes on."))
            async for task in self._round(diagnosis, is_move_agreed):
                yield task
                if not task.has_succeeded:
                    raise StopError(f"{task.title}: {task.state.value}")
            await self._guard.until_healthy()
            diagnosis = await self._diagnoser.diagnose()
            if not diagnosis.needs_repair:
                if rewound := why_consumer_is_back(before, self._reader.latest):
                    self._emit(Notice(f"{rewound}. It will deliver messages again."))
                members = listing(diagnosis.situation.stream.members)
                self._emit(RepairEnded(f"{self._asset} is repaired, on {members}{diagnosis.caveat}."))
                return
        raise StopError(f"the copy on {listing(diagnosis.situation.targets.to_rebuild)} is still damaged")

    async def _round(self, diagnosis: Diagnosis, is_move_agreed: bool) -> AsyncIterator[Task]:
        """Make one new copy, or only change the leader where the new one must be read first."""
        targets = diagnosis.situation.targets
        async for task in self._step_downs(targets.good, prefers_newest=not is_move_agreed):
            yield task
        if diagnosis.situation.config.acks_remove and not diagnosis.was_read(self._diagnoser.stream().leader):
            return
        mark, members = diagnosis.mark, set(self._diagnoser.stream().members)
        if mark is None:
            diagnosis, rebuild = await self._when_nothing_holds(diagnosis)
            if rebuild.move:
                yield StreamMoveTask(
                    rebuild.move, self._credentials, self._run, self._guard, targets.to_rebuild
                )
                self._diagnoser.forget(rebuild.move.source)
                return
            if is_move_agreed:
                raise StopError("no spare server is left; run this again to see the other way")
            mark = diagnosis.mark_for(rebuild.replicas)
            yield self._scaling(rebuild.replicas, mark, targets.to_rebuild)
            self._diagnoser.forget(*(members - set(self._diagnoser.stream().members)))
            members = set(self._diagnoser.stream().members)
            async for task in self._step_downs([name for name in targets.good if name in members]):
                yield task
        yield self._scaling(mark.replicas, mark, targets.to_rebuild)
        self._newest = set(self._diagnoser.stream().members) - members

    async def _when_nothing_holds(self, diagnosis: Diagnosis) -> tuple[Diagnosis, Rebuild]:
        while True:
            await self._guard.until_ready_to_move()
            diagnosis = await self._diagnoser.refreshed(diagnosis)
            if (leader := self._diagnoser.stream().leader) not in diagnosis.situation.targets.good:
                raise StopError(
                    f"{leader} now leads {self._asset}, and its copy is not known to be good; run this again"
                )
            rebuild = await self._next_rebuild(diagnosis)
            if rebuild.hold is None:
                return diagnosis, rebuild
            self._emit(WaitingForHold(self._diagnoser.stream(), rebuild.hold))
            await self._reader.clock.sleep(HOLD_POLL_SECONDS)

    async def _step_downs(self, good: Sequence[str], prefers_newest: bool = False) -> AsyncIterator[Task]:
        """Let good copies lead the stream and its damaged consumers.

        A scale-down keeps the leader and the longest-standing members. With the newest member as the leader,
        it therefore drops another one than the time before.
        """
        if not good:
            raise StopError(f"NATS has kept no good copy of {self._asset}")
        state = await self._guard.until_healthy()
        newest = [name for name in good if name in self._newest and prefers_newest]
        for group in state.family(self._asset):
            fit = [
                name for name in (good if group.asset.consumer else newest or good) if name in group.members
            ]
            is_damaged = any(not fault.is_harmless and fault.server == group.leader for fault in group.faults)
            if fit and group.leader not in fit and (is_damaged or not group.asset.consumer):
                api = await self._logins.api(self._asset)
                account = AccountConnection(api.client, self._reader.config.accounts[self._asset.account])
                yield StepDownTask(StepDown(group, fit[0]), account, self._run, self._guard, _PAUSE_SECONDS)
                await self._guard.until_healthy()

    def _scaling(self, replicas: int, mark: RepairMark, damaged: Sequence[str]) -> Task:
        return ScalingTask(
            self._diagnoser.stream(), replicas, mark, damaged, self._logins, self._run, self._guard
        )

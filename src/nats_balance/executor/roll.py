"""The `roll` operation: it restarts every server in turn, and then evens out the leaders."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.analysis.readiness import why_unhealthy
from nats_balance.analysis.recovery import awaiting_acks, is_recovering, why_not_recovered
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.common.text import listing
from nats_balance.executor.accounts import connections
from nats_balance.executor.events import Emit, HeldBack, Notice, RollEnded, RollPlanned, Waiting
from nats_balance.executor.health_guard import SETTLE_SECONDS, HealthGuard
from nats_balance.executor.restart import RestartOptions, RestartTask
from nats_balance.executor.restart_command import has_running_command
from nats_balance.executor.roll_health_guard import RollHealthGuard
from nats_balance.executor.roll_progress import ProgressLog
from nats_balance.executor.roll_scheduler import RollScheduler
from nats_balance.executor.run import Run
from nats_balance.executor.runner import Runner
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset, Server, ServerName
from nats_balance.planner.roll import RollPlan, RollStatus, ServerOutcome, members_of, plan_roll, runs_version
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.lock import LockHeldError
from nats_balance.reader.reader import Reader

Approve = Callable[[RollPlan], Awaitable[bool]]


@dataclass(frozen=True)
class RollOptions:
    restart: RestartOptions
    skip: Sequence[str] = ()
    restart_all: bool = False
    """Also those that have the version, or that an unfinished roll has restarted."""
    pace: float = 0.1


class NotRecovering(Condition, frozen=True):
    """The cluster is unhealthy, and nothing shows that waiting would help."""


async def roll(reader: Reader, options: RollOptions, emit: Emit, approve: Approve) -> bool:
    """Return whether every server has had its turn. Raises UserError if it refuses to begin."""
    state = await reader.read()
    require_a_view(state.snapshot, state.domains)
    try:
        async with Run(reader, "roll", emit) as run:
            return await _Roll(reader, options, run, emit).run(approve)
    except (LockHeldError, StopError) as error:
        emit(HeldBack(str(error)))
        return False


class _Roll:
    def __init__(self, reader: Reader, options: RollOptions, run: Run, emit: Emit) -> None:
        self._reader, self._options, self._run, self._emit = reader, options, run, emit

    async def run(self, approve: Approve) -> bool:
        reader, restart = self._reader, self._options.restart
        state = await self._until_settled()
        await self._run.reconnect()
        log = ProgressLog(restart, members_of(state.domains))
        skipped = await self._servers_to_skip(state, log)
        plan = plan_roll(state.snapshot, state.domains, restart.to_version, skipped, reader.config.accounts)
        restart.command.require_usable(server.name for server in plan.servers)
        self._emit(RollPlanned(plan, str(restart.command)))
        if plan.why_refused:
            self._report(plan, [])
            raise UnanswerableError(f"refusing to roll: {plan.why_refused}")
        # A wrong password must show before the first restart.
        for account in reader.config.accounts:
            async with connections(reader.config.accounts, [account], reader):
                pass
        if plan.servers and not self._can_be_resumed:
            self._emit(Notice("If this run is cut short, name the servers that it has restarted in --skip."))
        guard = RollHealthGuard(reader, restart.wait, self._emit)
        if not await approve(plan):
            return False
        scheduler = RollScheduler(
            plan.servers, restart, log, self._run, guard, self._emit, self._options.pace
        )
        try:
            is_done = await Runner(scheduler, guard, self._emit, pace=0).run()
            await scheduler.note_stop()
            await reader.read_confirmed()
        finally:
            self._report(plan, scheduler.started)
        return is_done

    @property
    def _can_be_resumed(self) -> bool:
        options = self._options
        return not options.restart_all and bool(options.restart.to_version or self._run.can_announce)

    async def _until_settled(self) -> ClusterState:
        """Wait for what an earlier run may have left: its command, or a server that is not back yet."""
        reader, clock = self._reader, self._reader.clock
        deadline, debouncer = clock.now() + self._options.restart.wait, Debouncer(seconds=SETTLE_SECONDS)
        guard = HealthGuard(reader)
        while True:
            # Before the reading, which must show whatever such a command has done.
            if busy := [own.name for own in members_of(reader.latest.domains) if has_running_command(own)]:
                reason = f"the command of an earlier roll is still running for {listing(busy)}"
                if clock.now() > deadline:
                    raise UnanswerableError(f"refusing to roll: {reason}. Let it finish, or end it")
                self._emit(Waiting(f"It cannot begin yet: {reason}.", deadline - clock.now()))
                await clock.sleep(1)
                continue
            state = await guard.read(confirmed=True)
            require_a_view(state.snapshot, state.domains)
            debouncer.next_poll(clock.now())
            reason = why_unhealthy(state.domains)
            if not reason or clock.now() > deadline:
                return state
            may_help = any(map(is_recovering, state.domains)) or awaiting_acks(state.snapshot, state.domains)
            if not may_help and debouncer.observe(NotRecovering()).confirmed:
                return state
            self._emit(Waiting(f"The cluster is not healthy: {reason}.", deadline - clock.now()))
            await guard.rest()

    async def _servers_to_skip(self, state: ClusterState, log: ProgressLog) -> dict[ServerName, str]:
        options, version = self._options, self._options.restart.to_version
        skipped: dict[ServerName, str] = {}
        if version and not options.restart_all:
            upgraded = (server for server in members_of(state.domains) if runs_version(server, version))
            skipped = {server.full_name: f"it runs {server.version} already" for server in upgraded}
        elif not options.restart_all:
            reason = "an unfinished roll with this command has restarted it, and --all is not given"
            await log.resume(self._reader)
            skipped = dict.fromkeys(log.restarted, reason)
        named = (find_server(state.domains, name) for name in options.skip)
        return skipped | {server.full_name: "it is named in --skip" for server in named}

    def _report(self, plan: RollPlan, started: Sequence[RestartTask]) -> None:
        outcomes = [
            *(self._outcome(server, "skipped", reason) for server, reason in plan.skipped),
            *(
                self._outcome(task.server, "restarted")
                if task.has_succeeded
                else self._outcome(task.server, "unfinished", task.progress)
                for task in started
            ),
        ]
        begun = {task.server.full_name for task in started}
        outcomes += [self._outcome(own, "not_begun") for own in plan.servers if own.full_name not in begun]
        self._emit(RollEnded(outcomes, self._can_be_resumed))

    def _outcome(self, server: Server, status: RollStatus, reason: str = "") -> ServerOutcome:
        domain = self._reader.latest.domain_of(Asset(server.domain))
        if domain is None or server.name not in domain.members:
            gone = replace(server, state="silent", version="")
            return ServerOutcome(gone, status, reason, f"{server.name} is no longer a member")
        return ServerOutcome(
            domain.members[server.name], status, reason, why_not_recovered(domain, server.name)
        )

"""Decides which server of a roll is next, and when it may restart."""

from collections.abc import Sequence

from msgspec.structs import replace

from nats_balance.analysis.restart import judge_restart
from nats_balance.common.debounce import Debouncer
from nats_balance.common.text import span
from nats_balance.executor.events import Emit, Notice, RestartBegun, Waiting
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.restart import RestartOptions, RestartTask
from nats_balance.executor.roll_leaders import RollLeaders
from nats_balance.executor.roll_progress import ProgressLog
from nats_balance.executor.run import Run
from nats_balance.executor.tasks import StopError, Task
from nats_balance.model.snapshot import Server, release_of
from nats_balance.planner.roll import in_order, next_server
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.restart_gate import CanRestart
from nats_balance.report.restart import restart_refusal


class RollScheduler:
    def __init__(
        self,
        servers: Sequence[Server],
        options: RestartOptions,
        log: ProgressLog,
        run: Run,
        guard: HealthGuard,
        emit: Emit,
        pace: float,
    ) -> None:
        self.waiting = list(servers)
        self.started: list[RestartTask] = []
        self._options, self._log, self._run, self._guard, self._emit = options, log, run, guard, emit
        self._leaders = RollLeaders(run, guard, emit, pace)
        self._clock, self._confirm_after = guard.reader.clock, guard.reader.config.confirm_after

    async def next(self, running: Sequence[Task]) -> Task | None:
        self._log.restarted.update(task.server.full_name for task in self.started)
        state = await self._guard.until_healthy()
        await self._run.reconnect()
        if not self.waiting:
            await self._finish(state)
            return None
        await self._choose_next(state)
        server, progress = self.waiting[0], self._log.entry(self.waiting)
        has_left = await self._run.leave(server)
        if self.started:
            await self._run.announce_progress(progress)
        state = await self._until_yes(server, self._confirm_after)
        if await self._leaders.hand_over(server, state):
            state = await self._until_yes(server, 0)
        if not has_left:
            self._emit(
                Notice(f"The logins reach only {server.name}, so this run has no lock while it is down.")
            )
        await self._run.before_change()
        await self._run.announce_progress(progress, everywhere=False)
        self._emit(RestartBegun(self.waiting.pop(0)))
        self.started.append(RestartTask(server, state, self._options, self._clock, self._emit))
        return self.started[-1]

    async def note_stop(self) -> None:
        """A server whose command has failed is not done, even once it has another process."""
        if self.started and not (last := self.started[-1]).has_succeeded:
            progress = self._log.entry([last.server, *self.waiting])
            await self._run.announce_progress(
                replace(progress, process="") if last.has_command_failed else progress
            )

    async def _choose_next(self, state: ClusterState) -> None:
        # Another server may have come to lead the meta group.
        order = in_order(self.waiting, state.domains)
        if await self._leaders.place_mirrors(order, state, self._options.to_version):
            state = await self._guard.until_healthy()
        first = next_server(order, state.snapshot, state.domains)
        self.waiting = [first, *(server for server in order if server is not first)]

    async def _until_yes(self, server: Server, held_for: float) -> ClusterState:
        """Return a healthy, confirmed state in which the server can restart, once that has lasted."""
        clock, release = self._clock, release_of(self._options.to_version)
        deadline, debouncer = clock.now() + self._options.wait, Debouncer(seconds=held_for)
        while True:
            state = await self._guard.until_healthy()
            debouncer.next_poll(state.began, clock.now())
            verdict = judge_restart(state.snapshot, state.domains, server, release)
            if verdict.safe:
                if debouncer.observe(CanRestart(server.name)).confirmed:
                    return state
            elif clock.now() > deadline:
                refusal = restart_refusal(verdict).rstrip(".")
                raise StopError(
                    f"{server.name} still cannot restart after {span(self._options.wait)} (--wait). {refusal}"
                )
            else:
                self._emit(Waiting(restart_refusal(verdict), deadline - clock.now()))
            await clock.sleep(self._confirm_after / 4)
            await self._guard.rest()

    async def _finish(self, state: ClusterState) -> None:
        await self._leaders.even_out(state)
        if self.started or self._log.is_unfinished:
            await self._run.announce_progress(self._log.entry([]))

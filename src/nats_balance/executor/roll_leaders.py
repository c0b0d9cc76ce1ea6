"""The step-downs of a roll: off each server before its restart, and those at the end."""

from collections.abc import Mapping, Sequence

from nats_balance.common.shell import runbook
from nats_balance.common.text import listing
from nats_balance.config.access import AccountLogin
from nats_balance.config.accounts import system_logins
from nats_balance.config.values import ConfigError
from nats_balance.executor import events
from nats_balance.executor.accounts import server_behind
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.step_down_phase import make_step_downs
from nats_balance.executor.step_down_scheduler import owner
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset, Server
from nats_balance.planner.plan import StepDown, make_plan
from nats_balance.planner.roll import (
    copies_that_keep_acked,
    plan_clearing,
    plan_hand_over,
    plan_mirror_leaders,
)
from nats_balance.reader.cluster_state import ClusterState

_CLEARING_SECONDS = 180
"""Where no step-down makes it, a leader looks for acknowledged messages every 2 to 2.5 minutes."""


class RollLeaders:
    """Each method takes the latest state, which is healthy, and may raise StopError."""

    def __init__(self, run: Run, guard: HealthGuard, emit: events.Emit, pace: float) -> None:
        self._run, self._guard, self._emit, self._pace = run, guard, emit, pace

    async def place_mirrors(self, order: Sequence[Server], state: ClusterState, to_version: str) -> bool:
        """Return whether any step-down was tried."""
        steps, logins = (
            plan_mirror_leaders(order, state.snapshot, to_version),
            self._guard.reader.config.accounts,
        )
        return await self._step_down(
            "Moving the mirrors' leaders to their last old servers", steps, logins, state
        )

    async def hand_over(self, server: Server, state: ClusterState) -> bool:
        """Return whether any step-down was tried."""
        steps = plan_hand_over(state.snapshot, state.domains, server)
        logins = dict(self._guard.reader.config.accounts)
        for step in steps:
            if not step.group.asset.stream:
                account = owner(step, state.snapshot)
                logins.pop(account, None)
                if login := await self._system_login(account, server.domain):
                    logins[account] = login
        return await self._step_down(f"Handing over the leaders of {server.name}", steps, logins, state)

    async def even_out(self, state: ClusterState) -> None:
        state = await self._clear_acked(state)
        steps = make_plan(state.snapshot, state.domains).moves
        await self._step_down("Evening out the leaders", steps, self._guard.reader.config.accounts, state)

    async def _clear_acked(self, state: ClusterState) -> ClusterState:
        """Let each copy lead that has kept acknowledged messages, so that the server itself removes them."""
        reader, tried = self._guard.reader, set[tuple[Asset, str]]()

        def keeping() -> set[tuple[Asset, str]]:
            return {(stream.asset, server) for stream, server in copies_that_keep_acked(state.domains)}

        while due := dict(
            own for own in sorted(keeping() - tried) if own[0].account in reader.config.accounts
        ):
            tried.update(due.items())
            steps = [step for own, server in due.items() for step in plan_clearing(state.family(own), server)]
            await self._step_down("Clearing acknowledged messages", steps, reader.config.accounts, state)
            deadline = reader.clock.now() + _CLEARING_SECONDS
            state = await self._guard.until_healthy()
            while keeping() & due.items() and (left := deadline - reader.clock.now()) > 0:
                self._emit(events.Waiting("The servers are removing acknowledged messages.", left))
                await self._guard.rest()
                state = await self._guard.until_healthy()
        if streams := sorted({stream for stream, _ in keeping()}):
            text = f"Some copies of {listing(streams)} keep acknowledged messages"
            self._emit(events.Notice(f"{text}; see {runbook('replica_diverged')}."))
        return state

    async def _system_login(self, account: str, domain: str) -> AccountLogin | None:
        reader = self._guard.reader
        for login in system_logins(reader.config, account):
            server = await server_behind(login, self._guard.members.values(), reader)
            if server and server.domain == domain:
                return login
        return None

    async def _step_down(
        self,
        purpose: str,
        planned: Sequence[StepDown],
        logins: Mapping[str, AccountLogin],
        state: ClusterState,
    ) -> bool:
        steps = [step for step in planned if owner(step, state.snapshot) in logins]
        stops: list[str] = []

        def sum_up(event: events.Event) -> None:
            match event:
                case events.Stopped(reason):
                    stops.append(reason)
                case events.TaskEnded(task, number, total) if task.has_succeeded:
                    self._emit(events.LeadersMoved(purpose, number, total))
                case events.TaskEnded(task):
                    self._emit(events.Notice(f"{task.title}: {task.state.value}. {task.note}".rstrip()))
                case events.StepDownsEnded(total, missed):
                    self._emit(events.LeadersMoved(purpose, max(0, total - missed), total, has_ended=True))
                case events.Notice():
                    self._emit(event)

        if steps:
            try:
                # One that does not land stops nothing, because a restart brings an election anyway.
                await make_step_downs(steps, logins, self._run, self._guard, sum_up, self._pace)
            except ConfigError as error:
                raise StopError(str(error)) from None
        if stops:
            raise StopError(stops[0])
        return bool(steps)

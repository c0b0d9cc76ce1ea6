"""The part of `apply` that moves streams."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from rich.console import Console

from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import UnanswerableError, find_server
from nats_balance.analysis.progress import Progress
from nats_balance.analysis.removal import judge_removal
from nats_balance.cli.exits import NO, Finished
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.output import print_failures
from nats_balance.cli.progress import INTERRUPTED, RunDisplay
from nats_balance.collect.poller import Poller
from nats_balance.common.signals import until_signal
from nats_balance.common.text import count, listing, size, span
from nats_balance.config.access import AccountLogin
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.look import Look
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.move_scheduler import Budget, StreamMoves, no_credentials, plan_what_is_allowed
from nats_balance.executor.runner import Run
from nats_balance.executor.stream_move import StreamMoveTask
from nats_balance.executor.tasks import StopError, Task
from nats_balance.executor.wait_for_moves import STALL_SECONDS, until_nothing_moves
from nats_balance.model.snapshot import Asset, Group, Snapshot
from nats_balance.planner.move_plan import MoveGoal, MovePlan, placement_tag_reminder, plan_moves
from nats_balance.planner.plan import require_healthy
from nats_balance.report.terminal import say
from nats_balance.report.wording import copy_progress


@dataclass(frozen=True)
class Pacing:
    pause: float
    parallel: int
    budget: Budget


class DataRun:
    def __init__(
        self,
        invocation: Invocation,
        snapshot: Snapshot,
        goal: MoveGoal,
        logins: Mapping[str, AccountLogin],
        out: Console,
    ) -> None:
        """`invocation` and `snapshot` are unfiltered."""
        self._config, self._clock, self._goal, self._out = invocation.config, invocation.clock, goal, out
        self._look = Look(snapshot, self._config.checks)
        self._patience = self._config.checks.move_stuck.after
        self.credentials = MoveCredentials(self._config, logins, snapshot)
        self.has_skipped = False

    def plan(self) -> MovePlan:
        plan = asyncio.run(until_signal(self._plan()))
        if plan is None:
            say(self._out, "Interrupted. Nothing was changed.")
            raise Finished(NO)
        return plan

    def carry_out(self, plan: MovePlan, pacing: Pacing) -> None:
        """It returns only if the leaders may be planned next."""
        done = asyncio.run(until_signal(self._carry_out(plan, pacing)))
        if done is None:
            say(self._out, INTERRUPTED)
        if not done:
            raise Finished(NO)

    async def _plan(self) -> MovePlan:
        async with Poller(self._config, self._clock) as poller, self.credentials:
            try:
                self._look = look = await self._wait(self._guard(poller))
                require_healthy(look.snapshot, look.domains)
                wanted = plan_moves(look.snapshot, look.domains, self._goal)
                await self.credentials.find_logins(move.group.asset for move in wanted.moves)
                barred = [
                    m.group.asset for m in wanted.moves if not self.credentials.may_be_allowed(m.group.asset)
                ]
                plan = await plan_what_is_allowed(look, self._goal, self.credentials) if barred else wanted
            except StopError as error:
                raise UnanswerableError(f"nothing was moved: {error}") from None
            finally:
                print_failures(poller.failures.take())
        if barred and not plan.moves:
            raise no_credentials(barred, self.credentials)
        if barred:
            accounts = listing(sorted({asset.account for asset in barred}))
            plan.notes.append(
                f"Skipping the streams of {accounts}: no credentials may move them (--account)."
            )
            self.has_skipped = True
        return plan

    async def _wait(self, guard: HealthGuard) -> Look:
        announced = set()

        def report(stream: Group, progress: Progress) -> None:
            if stream.asset not in announced:
                announced.add(stream.asset)
                say(self._out, f"Waiting for {stream.asset}, which is already being copied.", "yellow")
            display.under_way(stream.asset, f"{stream.asset}: {copy_progress(stream, progress.seconds_left)}")

        def report_stall(stream: Asset) -> None:
            say(self._out, f"A copy of {stream} has stalled. Giving it {span(STALL_SECONDS)}.", "yellow")

        with RunDisplay(self._out, self._clock) as display:
            return await until_nothing_moves(guard, self._clock, self._patience, report, report_stall)

    async def _carry_out(self, plan: MovePlan, pacing: Pacing) -> bool:
        out = self._out

        def report(task: Task) -> None:
            assert isinstance(task, StreamMoveTask)
            if task.has_ended:
                display.ending(task, total())
            else:
                rest = size(sum(move.group.bytes for move in agenda.waiting))
                later = f"; then {count(len(agenda.waiting), 'move')}, {rest}" if agenda.waiting else ""
                display.under_way(task, f"{task.title}: {task.how_far}{later}")

        def total() -> int:
            return len(agenda.started) + len(agenda.waiting)

        async with Poller(self._config, self._clock) as poller, self.credentials:
            guard = self._guard(poller)
            run = Run(guard, self._clock, pacing.pause, pacing.parallel)
            agenda = StreamMoves(
                plan,
                self._goal,
                pacing.budget,
                self.credentials,
                guard,
                self._clock,
                self._patience,
                lambda text: say(out, text, "yellow"),
            )
            with RunDisplay(out, self._clock) as display:
                try:
                    await run.make(agenda, report)
                except StopError as error:
                    say(out, f"Stopped after {display.made} of {total()}: {error}.", "bold red")
                    if agenda.waiting:
                        untouched = listing(dict.fromkeys(move.group.asset for move in agenda.waiting), 20)
                        say(out, f"The moves that were not begun are those of {untouched}.")
                    return False
                finally:
                    for task in run.running:
                        say(out, f"{task.title}: still moving. NATS carries on with it.", "yellow")
                    print_failures(poller.failures.take())
        return self._summed_up(agenda)

    def _summed_up(self, agenda: StreamMoves) -> bool:
        copied = size(sum(task.move.group.bytes for task in agenda.started))
        made = f"{count(len(agenda.started), 'stream move')}, copying {copied}"
        if not agenda.is_over_budget:
            say(self._out, f"Done: {made}.", "bold")
            return True
        following = agenda.waiting[0].group
        say(self._out, f"The budget ends the run after {made}.", "bold")
        left = count(len(agenda.waiting), "move")
        say(self._out, f"It leaves {left}; the next is that of {following.asset}, {size(following.bytes)}.")
        is_emptying = any(map(self._goal.requires, agenda.waiting))
        if is_emptying:
            say(self._out, "The evacuation is not complete. Run it again to go on from here.", "bold red")
        return bool(agenda.started) and not is_emptying

    def _guard(self, poller: Poller) -> HealthGuard:
        return HealthGuard(poller, self._config.checks, self._clock, self._look.snapshot)


def confirm_empty(invocation: Invocation, names: list[str], out: Console) -> None:
    """From a new poll, because a stream may have been made there since the last move."""
    snapshot = invocation.snapshot()
    domains = analyse(snapshot, invocation.config.checks)
    for name in names:
        verdict = judge_removal(snapshot, domains, find_server(domains, name))
        if verdict.holds or verdict.server.state != "ready":
            why = f"it holds {listing(verdict.holds)}" if verdict.holds else "it does not answer"
            say(out, f"The evacuation of {name} is not complete: {why}.", "bold red")
            raise Finished(NO)
        say(out, f"{name} is empty. Before you stop it, ask `nats-balance can-remove`.", "bold")
        if reminder := placement_tag_reminder(verdict.server):
            say(out, reminder, "yellow")

"""Decides which step-down is next."""

from collections import deque
from collections.abc import Mapping, Sequence

from nats_balance.executor.accounts import AccountConnection
from nats_balance.executor.events import Emit, Skipped
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.step_down import StepDownTask
from nats_balance.executor.tasks import State, Task
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.plan import StepDown

_SECOND_ELECTION_SECONDS = 1
"""On a starved server, one step-down can bring a second election within this time."""


def owner(move: StepDown, snapshot: Snapshot) -> str:
    """Return the account whose credentials the step-down needs."""
    asset = move.group.asset
    return asset.account or next(
        domain.system_account for domain in snapshot.domains if domain.name == asset.domain
    )


class StepDownScheduler:
    """Hands out step-downs in the plan's order."""

    def __init__(
        self,
        steps: Sequence[StepDown],
        accounts: Mapping[str, AccountConnection],
        run: Run,
        guard: HealthGuard,
        emit: Emit,
        pace: float,
    ) -> None:
        self.waiting, self._emit = deque(steps), emit
        self._accounts, self._run, self._guard, self._pace = accounts, run, guard, pace
        self._planned_on = guard.reader.latest.snapshot
        self._started: list[StepDownTask] = []

    async def next(self, running: Sequence[Task]) -> Task | None:
        if self._started and self._started[-1].lacks_permission:
            self._skip_all_like(self._started[-1].asset)
        if not self.waiting:
            await self._guard.reader.clock.sleep(max(0, _SECOND_ELECTION_SECONDS - self._pace))
            await self._guard.until_healthy()
            return None
        # On a large system, the last confirmed state serves until the servers have rested from giving it.
        if self._guard.has_rested:
            await self._guard.until_healthy()
        step = self.waiting.popleft()
        self._started.append(
            StepDownTask(
                step, self._accounts[owner(step, self._planned_on)], self._run, self._guard, self._pace
            )
        )
        return self._started[-1]

    def _skip_all_like(self, refused: Asset) -> None:
        """The server would refuse each of them, and log that."""
        steps, self.waiting = self.waiting, deque()
        for step in steps:
            if (step.group.asset.account, step.group.asset.kind) == (refused.account, refused.kind):
                self._emit(Skipped.of(step, "its login lacks a permission", is_in_a_notice=True))
            else:
                self.waiting.append(step)

    def undone(self) -> list[StepDown]:
        """After the run, return the steps that landed and whose groups have elected another leader since."""
        landed = (task.move for task in self._started if task.state in (State.DONE, State.ALREADY_THERE))
        return [step for step in landed if self._is_led_elsewhere(step)]

    def _is_led_elsewhere(self, step: StepDown) -> bool:
        group = self._guard.reader.latest.group(step.group.asset)
        return group is not None and group.leader is not None and not step.is_met_by(group.leader)

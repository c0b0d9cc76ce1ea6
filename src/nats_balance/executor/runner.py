"""Runs tasks, while the cluster stays well."""

from collections.abc import Callable, Sequence
from typing import Protocol

from nats_balance.common.clock import Clock
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.tasks import State, StopError, Task


class Agenda(Protocol):
    async def next(self, running: Sequence[Task]) -> Task | None:
        """One that is safe to start at once. None if there is none, at least until a task has ended."""


class Run:
    def __init__(self, guard: HealthGuard, clock: Clock, pace: float, parallel: int = 1) -> None:
        self._guard, self._clock, self._pace, self._parallel = guard, clock, pace, parallel
        self.running: list[Task] = []
        """After an interruption, those that NATS carries on with."""

    async def make(self, agenda: Agenda, report: Callable[[Task], None]) -> None:
        """It reports a task after every look at it, the last time when it has ended. Raises StopError."""
        try:
            await self._make(agenda, report)
        except StopError:
            for task in list(self.running):
                if not task.has_ended:
                    await task.abandon()
                self.running.remove(task)
                if task.has_ended:
                    report(task)
            raise

    async def _make(self, agenda: Agenda, report: Callable[[Task], None]) -> None:
        is_held = False
        while True:
            if not is_held and self._has_room():
                if task := await agenda.next(self.running):
                    self.running.append(task)
                    await task.start()
                elif self.running:
                    is_held = True
                else:
                    return
            elif self.running:
                await self._follow()
            still = [task for task in self.running if not task.has_ended]
            reported, self.running = self.running, still
            for task in reported:
                report(task)
            if len(still) < len(reported):
                is_held = False
                await self._clock.sleep(self._pace)

    def _has_room(self) -> bool:
        # Until a move shows in a poll, the next cannot allow for the room that it takes.
        all_show = all(task.state is not State.REQUESTED for task in self.running)
        return all_show and len(self.running) < self._parallel

    async def _follow(self) -> None:
        await self._guard.rest()
        sure = any(task.state is State.CONFIRMING for task in self.running)
        look = await self._guard.watch({task.asset for task in self.running}, sure)
        for task in self.running:
            await task.follow(look)

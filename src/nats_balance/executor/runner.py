"""Runs tasks, while the cluster stays healthy."""

from collections.abc import Sequence
from typing import Protocol

from nats_balance.executor.events import Emit, Step, Stopped, TaskEnded, TaskLeftRunning, TaskProgressed
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.model.snapshot import Server


class Scheduler(Protocol):
    @property
    def waiting(self) -> Sequence[Step | Server]:
        """The steps that have not begun."""

    async def next(self, running: Sequence[Task]) -> Task | None:
        """Return a task that is safe to start at once. None if there is none until a task has ended."""


class Runner:
    def __init__(
        self, scheduler: Scheduler, guard: HealthGuard, emit: Emit, pace: float, parallel: int = 1
    ) -> None:
        self._scheduler, self._guard, self._emit = scheduler, guard, emit
        self._pace, self._parallel = pace, parallel
        self._running: list[Task] = []
        self._ended = 0
        self.succeeded = 0

    async def run(self) -> bool:
        """Run every task of the scheduler. False if it had to stop before."""
        try:
            await self._run()
        except StopError as error:
            for task in self._running:
                if not task.has_ended:
                    await task.abandon()
            self._retire_ended()
            total, self._running = self._total, []
            self._emit(Stopped(str(error), self.succeeded, total, self._scheduler.waiting))
            return False
        finally:
            self._retire_ended()
            for task in self._running:
                self._emit(TaskLeftRunning(task))
        return True

    async def _run(self) -> None:
        is_blocked = False
        while True:
            if not is_blocked and self._has_room():
                if task := await self._scheduler.next(self._running):
                    self._running.append(task)
                    await task.start()
                elif self._running:
                    is_blocked = True
                else:
                    return
            else:
                await self._follow()
            some_ended = self._retire_ended()
            for task in self._running:
                self._emit(TaskProgressed(task, self._scheduler.waiting))
            if some_ended:
                is_blocked = False
                await self._guard.reader.clock.sleep(self._pace)

    @property
    def _total(self) -> int:
        return self._ended + len(self._running) + len(self._scheduler.waiting)

    def _has_room(self) -> bool:
        # Until a move shows in a poll, the next cannot allow for the room that it takes.
        all_show = all(task.state is not State.REQUESTED for task in self._running)
        return all_show and len(self._running) < self._parallel

    async def _follow(self) -> None:
        await self._guard.rest()
        confirmed = any(task.state is State.CONFIRMING for task in self._running)
        cluster = await self._guard.watch({task.subject for task in self._running}, confirmed=confirmed)
        for task in self._running:
            await task.follow(cluster)

    def _retire_ended(self) -> bool:
        """Report the tasks that have ended, and say whether there were any."""
        ended = [task for task in self._running if task.has_ended]
        for task in ended:
            self._running.remove(task)
            self._ended += 1
            self.succeeded += task.has_succeeded
            self._emit(TaskEnded(task, self._ended, self._total))
        return bool(ended)

"""Gathers an operation's events into the JSON of `apply`."""

from collections.abc import Iterable

from nats_balance.executor import events
from nats_balance.executor.step_down import StepDownTask
from nats_balance.executor.tasks import State, Task
from nats_balance.model.snapshot import Asset, Server
from nats_balance.report.answers import ApplyAnswer, StepRow
from nats_balance.report.model import names_of


class ApplyResult:
    def __init__(self) -> None:
        self.stopped: str | None = None
        self._rows: dict[object, StepRow] = {}
        """A step-down that is made again has only its last row."""

    def note(self, event: events.Event) -> None:
        match event:
            case events.TaskEnded(task) | events.SteppedDownForMove(task):
                why_not = None if task.state is State.DONE else f"{task.state.value}. {task.note}".strip(". ")
                self._add_task(task, why_not)
            case events.TaskLeftRunning(task):
                self._add_task(task, State.LEFT_RUNNING.value)
            case events.Skipped(group, action, source, destination, reason):
                self._add(group.asset, action, source, destination, reason)
            case events.MovesEnded(left=left, is_over_budget=is_over_budget):
                self._skip(
                    left, "it is over the budget" if is_over_budget else "it is more than was agreed to"
                )
            case events.Stopped(reason, waiting=waiting):
                self._skip(waiting, "the run stopped before it")
                self.stopped = reason
            case events.HeldBack(reason) | events.GoalMissed(reason):
                self.stopped = self.stopped or reason

    def answer(self) -> ApplyAnswer:
        rows = self._rows.values()
        return ApplyAnswer(
            [row for row in rows if not row.reason], [row for row in rows if row.reason], self.stopped
        )

    def _add_task(self, task: Task, why_not: str | None) -> None:
        assert isinstance(task.subject, Asset)
        self._add(task.subject, "step_down" if isinstance(task, StepDownTask) else "move", *task.way, why_not)

    def _skip(self, steps: Iterable[events.Step | Server], reason: str) -> None:
        for step in steps:
            assert not isinstance(step, Server)
            self.note(events.Skipped.of(step, reason))

    def _add(
        self, asset: Asset, action: events.Action, source: str | None, to: str | None, why_not: str | None
    ) -> None:
        self._rows[asset, action, source] = StepRow(*names_of(asset), action, source, to, why_not)

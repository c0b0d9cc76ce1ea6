"""Prints an operation's events: a line for each, and how far the running tasks have come."""

from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nats_balance.common.clock import Clock
from nats_balance.common.text import count, listing, printable, size, span
from nats_balance.executor import events
from nats_balance.model.snapshot import Asset
from nats_balance.planner.move_plan import placement_tag_reminder
from nats_balance.planner.safe_moves import StreamMove
from nats_balance.report.plans import print_leader_moves, print_move_plan
from nats_balance.report.roll import print_outcomes, print_roll_plan
from nats_balance.report.terminal import say
from nats_balance.report.verification import print_repair_plan, print_result, reading_progress
from nats_balance.report.wording import copy_progress

_LINE_EVERY_SECONDS = 10
"""In a log, which cannot be redrawn."""
_VERIFYING, _WAITING = "verifying", "waiting"


class EventPrinter:
    def __init__(self, out: Console, clock: Clock, *, knows_total: bool = True) -> None:
        """Without `knows_total`, steps are not numbered."""
        self._out, self._clock, self._knows_total = out, clock, knows_total
        self._live = Live(console=out, transient=True)
        self._lines: dict[object, str] = {}
        self._printed_at: dict[object, float] = {}
        self._awaited: set[Asset] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def print(self, event: events.Event) -> None:
        out = self._out
        match event:
            case events.Notice(text):
                say(out, text, "yellow")
            case events.HeldBack(reason):
                say(out, f"Holding back: {reason}.")
            case events.NothingWarns():
                say(out, "No check of the leaders' balance warns: nothing to do.")
            case events.Skipped(group, reason=reason, is_in_a_notice=False):
                say(out, f"Skipping {group.asset}: {reason}.", "yellow")
            case events.WaitingForHold(stream, hold) if stream.asset not in self._awaited:
                self._awaited.add(stream.asset)
                say(out, f"Waiting to move {stream.asset}: {hold}.", "yellow")
            case events.SteppedDownForMove(task):
                say(out, f"First the leader of {task.title}: {task.state.value}. {task.note}".rstrip())
            case events.WaitingForCopy(stream, seconds_left):
                if stream.asset not in self._lines:
                    say(out, f"Waiting for a copy of {stream.asset} to catch up.", "yellow")
                self._show_progress(stream.asset, f"{stream.asset}: {copy_progress(stream, seconds_left)}")
            case events.MovesPlanned(plan):
                self._end_progress(*self._lines)
                print_move_plan(plan, out)
                for note in plan.notes:
                    say(out, note, "yellow")
                out.print()
            case events.StepDownsPlanned(plan):
                print_leader_moves(plan, out)
            case events.TaskProgressed(task, waiting):
                moves = [step for step in waiting if isinstance(step, StreamMove)]
                later = f"; then {count(len(moves), 'move')}, {_size_of(moves)}" if moves else ""
                self._show_progress(task, f"{task.title}: {task.progress}{later}")
            case events.TaskEnded(task, number, total):
                self._end_progress(task)
                place = f"[{number}/{total}] " if self._knows_total else ""
                line = f"{place}{task.title}: {task.state.value}"
                say(
                    out, f"{line}. {task.note}" if task.note else line, "" if task.has_succeeded else "yellow"
                )
            case events.TaskLeftRunning(task):
                say(out, f"{task.title}: {task.if_interrupted}.", "yellow")
            case events.Stopped(reason, succeeded, total, waiting):
                say(out, f"Stopped after {succeeded} of {total}: {reason}.", "bold red")
                if streams := dict.fromkeys(
                    step.group.asset for step in waiting if isinstance(step, StreamMove)
                ):
                    say(out, f"The moves that were not begun are those of {listing(streams, 20)}.")
            case events.MovesEnded():
                self._sum_up_moves(event)
            case events.StepDownsEnded(total, missed):
                done = f"Done: {count(total, 'step-down')}."
                say(out, f"{missed} of {total} did not land; run it again." if missed else done, "bold")
            case events.GoalMissed(text):
                say(out, text, "bold red")
            case events.ServerEmptied(server):
                say(
                    out, f"{server.name} is empty. Before you stop it, ask `nats-balance can-remove`.", "bold"
                )
                if reminder := placement_tag_reminder(server):
                    say(out, reminder, "yellow")
            case events.Verifying(stream, done, seconds_left):
                self._show_progress(_VERIFYING, reading_progress(stream, done, seconds_left))
            case events.Verified(result):
                self._end_progress(_VERIFYING)
                print_result(result, out)
            case events.RepairPlanned(plan):
                print_repair_plan(plan, out)
            case events.RepairEnded(text):
                say(out, text, "bold")
            case events.RollPlanned(plan, command):
                self._end_progress(_WAITING)
                print_roll_plan(plan, command, out)
            case events.Waiting(reason, seconds_left):
                line = f"Waiting, {span(round(seconds_left))} left. {reason}"
                if _WAITING not in self._lines and not out.is_terminal:
                    say(out, line)
                self._show_progress(_WAITING, line)
            case events.LeadersMoved(purpose, number, total, has_ended=False):
                self._end_progress(_WAITING)
                self._show_progress(purpose, f"{purpose}: {number:,} of {total:,}")
            case events.LeadersMoved(purpose, number, total):
                self._end_progress(purpose)
                say(out, f"{purpose}: {count(number, 'step-down')} landed, of {total:,}.")
            case events.RestartBegun(server):
                self._end_progress(_WAITING)
                say(out, f"Restarting {server.name}.")
            case events.CommandPrinted(line):
                say(out, f"  {line}", "dim")
            case events.RollEnded(outcomes):
                self._end_progress(*self._lines)
                print_outcomes(outcomes, out)

    def _sum_up_moves(self, ended: events.MovesEnded) -> None:
        moves = f"{count(len(ended.made), 'stream move')}, copying {_size_of(ended.made)}"
        if ended.skipped:
            moves += f", with {count(ended.skipped, 'stream')} skipped"
        if ended.left:
            limit = "The budget" if ended.is_over_budget else "What was agreed to"
            following, left = ended.left[0].group, count(len(ended.left), "move")
            say(self._out, f"{limit} ends the run after {moves}.", "bold")
            say(
                self._out,
                f"It leaves {left}; the next is that of {following.asset}, {size(following.bytes)}.",
            )
        else:
            say(self._out, f"{'Made' if ended.skipped else 'Done:'} {moves}.", "bold")
        self._out.print()

    def _show_progress(self, key: object, line: str) -> None:
        now = self._clock.now()
        self._lines[key] = line
        if self._out.is_terminal:
            self._live.start()
            self._redraw()
        elif now - self._printed_at.setdefault(key, now) >= _LINE_EVERY_SECONDS:
            self._printed_at[key] = now
            say(self._out, line)

    def _end_progress(self, *keys: object) -> None:
        for key in keys:
            self._lines.pop(key, None)
        self._redraw()
        # Or it would draw over a question.
        if not self._lines:
            self._live.stop()

    def _redraw(self) -> None:
        self._live.update(Text("\n".join(map(printable, self._lines.values()))))


def _size_of(steps: Sequence[events.Step]) -> str:
    return size(sum(step.group.bytes for step in steps))

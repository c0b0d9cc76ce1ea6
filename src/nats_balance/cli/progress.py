"""Shows a run at the terminal: a line for each task that ends, and how far the others have come."""

from collections import Counter
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nats_balance.common.clock import Clock
from nats_balance.common.text import printable
from nats_balance.executor.tasks import State, Task
from nats_balance.report.terminal import say

INTERRUPTED = "Interrupted. Run it again to go on from here."
_LINE_EVERY_SECONDS = 10
"""In a log, which cannot be redrawn."""
_SUCCESSES = (State.DONE, State.ALREADY_THERE, State.GONE)


class RunDisplay:
    def __init__(self, out: Console, clock: Clock) -> None:
        self._out, self._clock = out, clock
        self._live = Live(console=out, transient=True)
        self._lines: dict[object, str] = {}
        self._printed_at: dict[object, float] = {}
        self._endings: Counter[State] = Counter()

    def __enter__(self) -> Self:
        if self._out.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    @property
    def made(self) -> int:
        return sum(self._endings[state] for state in _SUCCESSES)

    @property
    def ended(self) -> int:
        return self._endings.total()

    def under_way(self, key: object, line: str) -> None:
        now = self._clock.now()
        self._lines[key] = line
        if self._out.is_terminal:
            self._redraw()
        elif now - self._printed_at.setdefault(key, now) >= _LINE_EVERY_SECONDS:
            self._printed_at[key] = now
            say(self._out, line)

    def ending(self, task: Task, total: int) -> None:
        self._endings[task.state] += 1
        self._lines.pop(task, None)
        self._redraw()
        line = f"[{self.ended}/{total}] {task.title}: {task.state.value}"
        say(
            self._out,
            f"{line}. {task.note}" if task.note else line,
            "" if task.state in _SUCCESSES else "yellow",
        )

    def _redraw(self) -> None:
        self._live.update(Text("\n".join(map(printable, self._lines.values()))))

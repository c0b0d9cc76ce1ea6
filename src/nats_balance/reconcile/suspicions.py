"""What looks wrong counts only once it has lasted, because servers are read at different moments."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

_POLLS = 3

Standing = Literal["passing", "unproven", "lasting"]
"""
passing: it was right a moment ago, so it is taken to be right still.
unproven: we have never seen it right, so it is neither right nor wrong yet.
"""


@dataclass(frozen=True)
class Span:
    """When a poll read the servers, on our own clock."""

    began: float
    ended: float


class Suspicion(Struct, gc=False):
    since: float
    previously_ok: bool
    polls: int = 0
    standing: Standing = "passing"
    notes: Any = None
    """What its judge wants to know at the next poll."""


class Suspicions:
    """One that is not raised at a poll is over."""

    def __init__(self) -> None:
        self.span = Span(0, 0)
        self.patience = 0.0
        """How long something must last."""
        self._earlier: dict[Hashable, Suspicion] = {}
        self._raised: dict[Hashable, Suspicion] = {}

    def next_poll(self, span: Span, patience: float) -> None:
        self.span, self.patience = span, patience
        self._earlier, self._raised = self._raised, {}

    def earlier(self, key: Hashable) -> Suspicion | None:
        return self._earlier.get(key)

    def clear(self, key: Hashable) -> None:
        self._earlier.pop(key, None)

    def weigh(self, key: Hashable, previously_ok: bool, at_least: float = 0) -> Suspicion:
        """`previously_ok` says that the poll before saw it right, and matters only for a new one."""
        if key not in self._raised:
            suspicion = self._raised[key] = self._earlier.get(key) or Suspicion(
                self.span.ended, previously_ok
            )
            suspicion.polls += 1
            if suspicion.polls >= _POLLS and self.span.began - suspicion.since >= max(
                self.patience, at_least
            ):
                suspicion.standing = "lasting"
            elif not suspicion.previously_ok:
                suspicion.standing = "unproven"
        return self._raised[key]

    @property
    def any_unproven(self) -> bool:
        return any(suspicion.standing == "unproven" for suspicion in self._raised.values())

"""One step of a plan, and the states that it goes through."""

from abc import ABC, abstractmethod
from enum import Enum

from nats_balance.analysis.readiness import Subject
from nats_balance.reader.cluster_state import ClusterState


class StopError(Exception):
    """It is not safe or not possible to go on; the message says why."""


class State(Enum):
    PLANNED = "planned"
    REQUESTED = "requested"
    COPYING = "copying"
    CONFIRMING = "confirming"
    DONE = "moved"
    SCALED = "done"
    ALREADY_THERE = "already there"
    GONE = "deleted or rebuilt since the plan"
    MISSED = "did not land"
    REFUSED = "skipped"
    DAMAGED = "moved, but not intact"
    CANCELLED = "cancelled"
    LEFT_RUNNING = "still moving"
    RESTARTING = "restarting"
    RESTARTED = "restarted"
    FAILED = "failed"


_ENDS_OF_A_MOVE = {State.GONE, State.MISSED, State.REFUSED, State.CANCELLED, State.LEFT_RUNNING}
_NEXT = {
    State.PLANNED: {
        State.REQUESTED,
        State.RESTARTING,
        State.ALREADY_THERE,
        State.GONE,
        State.REFUSED,
        State.CANCELLED,
    },
    State.REQUESTED: {State.COPYING, State.DONE, State.SCALED, *_ENDS_OF_A_MOVE},
    State.COPYING: {State.CONFIRMING, State.DAMAGED, *_ENDS_OF_A_MOVE},
    State.RESTARTING: {State.CONFIRMING, State.FAILED},
    State.CONFIRMING: {
        State.COPYING,
        State.DONE,
        State.DAMAGED,
        State.RESTARTED,
        State.FAILED,
        *_ENDS_OF_A_MOVE,
    },
}


class Task(ABC):
    """Work on one group or one server. Each method may raise StopError."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.state = State.PLANNED
        self.note = ""
        """What the operator should know about how it ended."""

    @property
    def has_ended(self) -> bool:
        return self.state not in _NEXT

    @property
    def has_succeeded(self) -> bool:
        return self.state in (State.DONE, State.SCALED, State.RESTARTED, State.ALREADY_THERE, State.GONE)

    def become(self, state: State, note: str = "") -> None:
        assert state is self.state or state in _NEXT[self.state], f"{self.state} cannot lead to {state}"
        self.state, self.note = state, note

    @property
    @abstractmethod
    def way(self) -> tuple[str | None, str]:
        """From which server to which."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def progress(self) -> str:
        return self.state.value

    @property
    def if_interrupted(self) -> str:
        """What becomes of it once the operation has been interrupted."""
        return "still moving. NATS carries on with it"

    @abstractmethod
    async def start(self) -> None: ...

    async def follow(self, cluster: ClusterState) -> None:  # noqa: B027
        """Move on by a new state of the cluster, if the task had not ended when `start` returned."""

    async def abandon(self) -> None:  # noqa: B027
        """End the task, because the operation stops."""

"""What an operation reports while it runs. The command that started it decides how that looks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nats_balance.executor.tasks import Task
from nats_balance.model.snapshot import Group, Server
from nats_balance.planner.move_plan import MovePlan
from nats_balance.planner.plan import Plan, StepDown
from nats_balance.planner.safe_moves import StreamMove

Step = StreamMove | StepDown


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class HeldBack:
    servers: Sequence[str]
    min_uptime: float


@dataclass(frozen=True)
class WaitingForCopy:
    """A copy was already catching up when the operation began."""

    stream: Group
    seconds_left: float | None


@dataclass(frozen=True)
class MovesPlanned:
    plan: MovePlan


@dataclass(frozen=True)
class StepDownsPlanned:
    plan: Plan


@dataclass(frozen=True)
class TaskProgressed:
    task: Task
    waiting: Sequence[Step]


@dataclass(frozen=True)
class TaskEnded:
    task: Task
    number: int
    total: int


@dataclass(frozen=True)
class TaskLeftRunning:
    """The operation was interrupted, and NATS carries on with the task."""

    task: Task


@dataclass(frozen=True)
class Stopped:
    reason: str
    succeeded: int
    total: int
    waiting: Sequence[Step]


@dataclass(frozen=True)
class MovesEnded:
    made: Sequence[StreamMove]
    over_budget: Sequence[StreamMove]


@dataclass(frozen=True)
class StepDownsEnded:
    total: int
    missed: int


@dataclass(frozen=True)
class GoalMissed:
    """A drain or an evacuation is not complete."""

    text: str


@dataclass(frozen=True)
class ServerEmptied:
    server: Server


Event = (
    Notice
    | HeldBack
    | WaitingForCopy
    | MovesPlanned
    | StepDownsPlanned
    | TaskProgressed
    | TaskEnded
    | TaskLeftRunning
    | Stopped
    | MovesEnded
    | StepDownsEnded
    | GoalMissed
    | ServerEmptied
)
Emit = Callable[[Event], None]

"""What an operation reports while it runs. The command that started it decides how that looks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from nats_balance.executor.tasks import Task
from nats_balance.model.snapshot import Asset, Group, Server
from nats_balance.model.verification import StreamResult
from nats_balance.planner.holds import Hold
from nats_balance.planner.move_plan import HeldCopy, MovePlan
from nats_balance.planner.plan import Plan, StepDown
from nats_balance.planner.repair import RepairPlan
from nats_balance.planner.roll import RollPlan, ServerOutcome
from nats_balance.planner.safe_moves import StreamMove

Step = StreamMove | StepDown
Action = Literal["step_down", "move"]


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class HeldBack:
    """The run changes nothing, or nothing more, and a later one may."""

    reason: str


@dataclass(frozen=True)
class NothingWarns:
    """An unattended run has nothing to do."""


@dataclass(frozen=True)
class Skipped:
    """A group for which no task is begun."""

    group: Group
    action: Action
    source: str | None
    destination: str | None
    reason: str
    is_in_a_notice: bool = False
    """One notice sums up many like it."""

    @classmethod
    def of(cls, step: Step, reason: str, *, is_in_a_notice: bool = False) -> Self:
        if isinstance(step, StreamMove):
            return cls(step.group, "move", step.source, step.destination, reason, is_in_a_notice)
        return cls(step.group, "step_down", step.group.leader, step.target, reason, is_in_a_notice)

    @classmethod
    def held_back(cls, copy: HeldCopy) -> Self:
        return cls(copy.group, "move", copy.source, None, str(copy.hold))

    @classmethod
    def without_login(cls, step: Step) -> Self:
        return cls.of(step, "there are no credentials for it", is_in_a_notice=True)


@dataclass(frozen=True)
class WaitingForHold:
    stream: Group
    hold: Hold


@dataclass(frozen=True)
class WaitingForCopy:
    """A copy was already catching up when the operation began."""

    stream: Group
    seconds_left: float | None


@dataclass(frozen=True)
class SteppedDownForMove:
    task: Task


@dataclass(frozen=True)
class MovesPlanned:
    plan: MovePlan


@dataclass(frozen=True)
class StepDownsPlanned:
    plan: Plan


@dataclass(frozen=True)
class TaskProgressed:
    task: Task
    waiting: Sequence[Step | Server]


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
    waiting: Sequence[Step | Server]


@dataclass(frozen=True)
class MovesEnded:
    made: Sequence[StreamMove]
    left: Sequence[StreamMove]
    is_over_budget: bool
    """That is why they are left. Otherwise they are more than the operator agreed to."""
    skipped: int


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


@dataclass(frozen=True)
class Verifying:
    stream: Asset
    done: float
    """The part of all that is to be read."""
    seconds_left: float | None


@dataclass(frozen=True)
class Verified:
    result: StreamResult


@dataclass(frozen=True)
class RepairPlanned:
    plan: RepairPlan


@dataclass(frozen=True)
class RepairEnded:
    text: str


@dataclass(frozen=True)
class RollPlanned:
    plan: RollPlan
    command: str


@dataclass(frozen=True)
class Waiting:
    """For the cluster, before a roll can begin or go on."""

    reason: str
    seconds_left: float


@dataclass(frozen=True)
class LeadersMoved:
    """A roll makes too many step-downs for a line each."""

    purpose: str
    number: int
    total: int
    has_ended: bool = False


@dataclass(frozen=True)
class RestartBegun:
    server: Server


@dataclass(frozen=True)
class CommandPrinted:
    line: str


@dataclass(frozen=True)
class RollEnded:
    outcomes: Sequence[ServerOutcome]
    can_be_resumed: bool
    """The same command would leave out the servers that this run has restarted."""


Event = (
    Notice
    | HeldBack
    | NothingWarns
    | Skipped
    | WaitingForHold
    | SteppedDownForMove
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
    | Verifying
    | Verified
    | RepairPlanned
    | RepairEnded
    | RollPlanned
    | Waiting
    | LeadersMoved
    | RestartBegun
    | CommandPrinted
    | RollEnded
)
Emit = Callable[[Event], None]

"""What the history keeps across a restart. Its times are on the exporter's clock, which then goes on."""

from typing import NamedTuple

from msgspec import UNSET, UnsetType

from nats_balance.history.backlogs import RememberedBacklogs
from nats_balance.history.consumers import ConsumersMemory
from nats_balance.history.election_log import Batch, ElectionScope
from nats_balance.history.lifecycle import Lifecycle, LifecycleEvent
from nats_balance.history.moves import FollowedMove
from nats_balance.history.operations import OperationsMemory
from nats_balance.history.rates import RememberedRates
from nats_balance.history.server_conditions import ServerCondition
from nats_balance.history.streams import StreamsMemory
from nats_balance.history.unwatched import UnwatchedMembers
from nats_balance.model.events import ServerStart, ServerStop
from nats_balance.model.memory import Section
from nats_balance.model.snapshot import Asset
from nats_balance.stalls.timing import Interruption


class Away(NamedTuple):
    """From the last poll of one process of the exporter to the start of the next."""

    began: float
    ended: float


class HistoryMemory(Section):
    began: float
    last_poll: float
    away: list[Away]
    unwatched_members: UnwatchedMembers
    watched_since: list[tuple[ElectionScope, float]]
    elections: list[Batch]
    stalls: list[Interruption]
    lifecycle: Lifecycle
    starts_and_stops: list[tuple[LifecycleEvent, ServerStart | ServerStop]]
    server_conditions: tuple[list[ServerCondition], list[ServerCondition]]
    operations: OperationsMemory
    meta_sizes: list[tuple[str, int, float]]
    """Each domain's sizes, with when they were last seen."""
    backlogs: list[RememberedBacklogs]
    moves: list[tuple[Asset, FollowedMove]]
    streams: dict[str, StreamsMemory]
    consumers: ConsumersMemory
    rates: RememberedRates | UnsetType = UNSET

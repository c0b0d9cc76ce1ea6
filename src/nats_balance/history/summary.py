"""What checks and metrics read of the history."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nats_balance.history.backlogs import ServerBacklog
from nats_balance.history.consumers import ConsumerSummary
from nats_balance.history.election_log import RATE_SECONDS, Batch, ElectionScope
from nats_balance.history.lifecycle import LifecycleEvent
from nats_balance.history.memory import Away
from nats_balance.history.moves import MoveSummary
from nats_balance.history.operations import OpenRun
from nats_balance.history.rates import Rates
from nats_balance.history.server_conditions import ServerCondition
from nats_balance.history.streams import StreamSummary
from nats_balance.model.events import Event
from nats_balance.model.snapshot import Asset, Kind, ServerName
from nats_balance.stalls.totals import Responsiveness

Method = Literal["advisories", "terms", "mixed", "leader_changes"]
_LEAST_RATE_SECONDS = 60
"""Over less, one election would read as a storm."""


@dataclass(frozen=True)
class HistorySummary:
    now: float
    """On the monotonic clock, like every time here."""
    began: float
    elections: dict[ElectionScope, int]
    methods: dict[ElectionScope, Method]
    """Only for the scopes that this poll could see."""
    recent_elections: list[Batch]
    leaders_lost: Counter[tuple[ServerName, Kind]]
    lifecycle_events: list[LifecycleEvent]
    unproven_stops: set[LifecycleEvent]
    keep_restarting: set[ServerName]
    server_conditions: dict[ServerName, list[ServerCondition]]
    responsiveness: dict[ServerName, Responsiveness] | None
    """None where nothing is timed."""
    backlogs: dict[ServerName, ServerBacklog]
    """Of the servers that show theirs."""
    events: list[Event]
    """Since the poll before."""
    retracted: list[Event]
    """Stops that have turned out to be none."""
    streams: StreamSummary
    consumers: ConsumerSummary
    moves: MoveSummary
    rates: Rates
    largest_meta_size: dict[str, int]
    watched_since: dict[ElectionScope, float]
    away: list[Away]
    """The recent times in which no exporter ran."""
    unwatched_members: dict[ServerName, str]
    """Those that are down and may hold streams which were never seen, with why."""
    last_answers: dict[ServerName, float]
    """Of the members that do not answer now, in seconds since 1970."""
    why_runs_are_unknown: str = ""
    """What to allow, where the servers refuse the page that has the runs' announcements."""
    runs: Sequence[OpenRun] = ()

    def seconds_since(self, moment: float) -> int:
        return max(0, round(self.now - moment))

    def election_rate(self, scope: ElectionScope) -> float | None:
        """Return the elections a second, over the part of the window that was watched. None at first."""
        seconds = self.seconds_watched(max(self.watched_since[scope], self.now - RATE_SECONDS), self.now)
        recent = (b for b in self.recent_elections if b.scope == scope and self.now - b.at < RATE_SECONDS)
        return sum(batch.elections for batch in recent) / seconds if seconds >= _LEAST_RATE_SECONDS else None

    def seconds_watched(self, since: float, until: float) -> float:
        missed = sum(max(0, min(until, own.ended) - max(since, own.began)) for own in self.away)
        return until - since - missed

    def last_seen(self, asset: Asset) -> float | None:
        """For one that no server lists now: when one last did, in seconds since 1970."""
        return (self.consumers if asset.consumer else self.streams).last_seen.get(asset)

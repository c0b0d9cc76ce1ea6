"""Which elections nothing excuses, and which server is behind them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from nats_balance.config.checks import FrequentElections
from nats_balance.history.election_log import Batch
from nats_balance.history.lifecycle import LifecycleEvent
from nats_balance.history.server_conditions import OUTAGES, ServerCondition
from nats_balance.history.summary import HistorySummary
from nats_balance.model.snapshot import ServerName

_LEAST_SHARE = 1 / 3
"""Of the elections, for a server to be named. Fewer near its troubles may be chance."""


@dataclass(frozen=True)
class Suspect:
    server: str
    server_conditions: list[ServerCondition]
    explained: int
    """Elections in its groups, during or just after those troubles."""
    lost: int
    """Those of them in which it lost the leadership."""


def unexcused(batch: Batch, history: HistorySummary, settings: FrequentElections) -> int:
    if batch.expected:
        return 0
    # No restart of another server explains what happened while this one was out.
    outages = [condition for condition in _near(batch, history) if condition.kind in OUTAGES]
    certain = max((batch.involved[condition.server.name] for condition in outages), default=0)
    if any(_excuses(event, batch, history, settings.restart_grace) for event in history.lifecycle_events):
        return certain
    return max(certain, batch.elections - batch.announced)


def _excuses(event: LifecycleEvent, batch: Batch, history: HistorySummary, grace: float) -> bool:
    domain, cluster, _ = batch.scope
    if not grace or event.server.domain != domain or event.server in history.keep_restarting:
        return False
    if cluster and event.cluster not in ("", cluster):
        return False
    if event in history.unproven_stops and _was_out_before(event.server, history):
        return False
    latest = batch.at if event.what == "silence" else batch.at + grace
    return batch.after - grace <= event.at < latest


def _was_out_before(server: ServerName, history: HistorySummary) -> bool:
    """Then its silence is more likely another outage than a stop."""
    return any(condition.kind in OUTAGES for condition in history.server_conditions.get(server, ()))


def _near(batch: Batch, history: HistorySummary) -> list[ServerCondition]:
    return [
        condition
        for name in batch.involved
        for condition in history.server_conditions.get(ServerName(batch.scope.domain, name), ())
        if condition.is_near(batch.after, batch.at)
    ]


def suspects(counted: list[tuple[Batch, int]], history: HistorySummary) -> list[Suspect]:
    """Return the suspects, likeliest first. Membership proves nothing: it takes a condition at that time."""
    server_conditions: dict[str, dict[ServerCondition, None]] = defaultdict(dict)
    explained: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for batch, elections in counted:
        reach: dict[str, int] = {}
        for condition in _near(batch, history):
            name = condition.server.name
            if caused := min(elections, _could_cause(condition, batch, history)):
                reach[name] = max(reach.get(name, 0), caused)
                server_conditions[name][condition] = None
        explained.update(reach)
        lost.update({name: min(batch.lost[name], caused) for name, caused in reach.items()})
    least = _LEAST_SHARE * sum(elections for _, elections in counted)
    return [
        Suspect(name, list(server_conditions[name]), near, lost[name])
        for name, near in explained.most_common()
        if near >= least
    ]


def _could_cause(condition: ServerCondition, batch: Batch, history: HistorySummary) -> int:
    name = condition.server.name
    if condition.kind in OUTAGES:
        return batch.involved[name]
    if condition.kind in ("restart", "stopped") and condition.server in history.keep_restarting:
        return batch.involved[name]
    # Silence alone may be a fault on our way to it, and a server that starts has no leadership to lose.
    return 0 if condition.kind in ("silent", "restart") else batch.lost[name]

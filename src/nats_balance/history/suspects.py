"""Which elections nothing excuses, and which server is behind them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from nats_balance.config.checks import FrequentElections
from nats_balance.history.election_log import Batch
from nats_balance.history.lifecycle import Turn
from nats_balance.history.recorder import HistorySummary
from nats_balance.history.troubles import OUTAGES, Trouble
from nats_balance.model.snapshot import ServerName

_LEAST_SHARE = 1 / 3
"""Of the elections, for a server to be named. Fewer near its troubles may be chance."""


@dataclass(frozen=True)
class Suspect:
    server: str
    troubles: list[Trouble]
    explained: int
    """Elections in its groups, during or just after those troubles."""
    lost: int
    """Those of them in which it lost the leadership."""


def unexcused(batch: Batch, history: HistorySummary, settings: FrequentElections) -> int:
    if batch.expected:
        return 0
    # No restart of another server explains what happened while this one was out.
    outages = [trouble for trouble in _near(batch, history) if trouble.kind in OUTAGES]
    certain = max((batch.involved[trouble.server.name] for trouble in outages), default=0)
    if any(_excuses(turn, batch, history, settings.restart_grace) for turn in history.turns):
        return certain
    return max(certain, batch.elections - batch.rebalanced)


def _excuses(turn: Turn, batch: Batch, history: HistorySummary, grace: float) -> bool:
    domain, cluster, _ = batch.scope
    if not grace or turn.server.domain != domain or turn.server in history.keep_restarting:
        return False
    if cluster and turn.cluster not in ("", cluster):
        return False
    if turn in history.unproven_stops and _was_out_before(turn.server, history):
        return False
    latest = batch.at if turn.what == "silence" else batch.at + grace
    return batch.after - grace <= turn.at < latest


def _was_out_before(server: ServerName, history: HistorySummary) -> bool:
    """Then its silence is more likely another outage than a stop."""
    return any(trouble.kind in OUTAGES for trouble in history.troubles.get(server, ()))


def _near(batch: Batch, history: HistorySummary) -> list[Trouble]:
    return [
        trouble
        for name in batch.involved
        for trouble in history.troubles.get(ServerName(batch.scope.domain, name), ())
        if trouble.is_near(batch.after, batch.at)
    ]


def suspects(counted: list[tuple[Batch, int]], history: HistorySummary) -> list[Suspect]:
    """The likeliest first. To be in every group proves nothing: it takes a trouble at the right time."""
    troubles: dict[str, dict[Trouble, None]] = defaultdict(dict)
    explained: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for batch, elections in counted:
        reach: dict[str, int] = {}
        for trouble in _near(batch, history):
            name = trouble.server.name
            if caused := min(elections, _could_cause(trouble, batch, history)):
                reach[name] = max(reach.get(name, 0), caused)
                troubles[name][trouble] = None
        explained.update(reach)
        lost.update({name: min(batch.lost[name], caused) for name, caused in reach.items()})
    least = _LEAST_SHARE * sum(elections for _, elections in counted)
    return [
        Suspect(name, list(troubles[name]), near, lost[name])
        for name, near in explained.most_common()
        if near >= least
    ]


def _could_cause(trouble: Trouble, batch: Batch, history: HistorySummary) -> int:
    name = trouble.server.name
    if trouble.kind in OUTAGES:
        return batch.involved[name]
    if trouble.kind == "restart":
        return batch.involved[name] if trouble.server in history.keep_restarting else 0
    # Silence alone may be a planned stop, or a fault on our way to it.
    return 0 if trouble.kind == "silent" else batch.lost[name]

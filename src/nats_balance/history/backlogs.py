"""Tells a Raft backlog that stays or grows from a moment's burst."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from nats_balance.config.checks import RaftBacklog
from nats_balance.model.evidence import Backlog, Backlogs
from nats_balance.model.snapshot import ServerName

_READINGS_HIGH, _READINGS_GROWING = 3, 5
_STALE_SECONDS = 300
"""Every account has its turn well within this, unless it is gone or cannot be read."""


class LastingBacklog(NamedTuple):
    account: str
    backlog: Backlog
    growing: bool


@dataclass
class ServerBacklog:
    """The figures are the highest among its groups, each as last read."""

    unapplied: int = 0
    queued: int = 0
    lasting: list[LastingBacklog] = field(default_factory=list)
    in_doubt: bool = False
    """One is high, and has not lasted yet."""


class _Streak(NamedTuple):
    """One group's last readings, none of them zero."""

    readings: list[Backlog]
    high_since: float | None


class BacklogTracker:
    def __init__(self) -> None:
        self._accounts: dict[tuple[ServerName, str], tuple[float, dict[str, _Streak]]] = {}

    def update(
        self, read: Backlogs, ready: set[ServerName], settings: RaftBacklog, patience: float, now: float
    ) -> dict[ServerName, ServerBacklog]:
        for key, backlogs in read.items():
            _, before = self._accounts.get(key, (0, {}))
            streaks = {
                backlog.raft_group: _continued(before.get(backlog.raft_group), backlog, settings, now)
                for backlog in backlogs
            }
            self._accounts[key] = now, streaks
        self._accounts = {
            key: entry
            for key, entry in self._accounts.items()
            if key[0] in ready and now - entry[0] < _STALE_SECONDS
        }
        servers: dict[ServerName, ServerBacklog] = defaultdict(ServerBacklog)
        for (name, account), (read_at, streaks) in self._accounts.items():
            server = servers[name]
            for readings, high_since in streaks.values():
                newest = readings[-1]
                server.unapplied = max(server.unapplied, newest.unapplied)
                server.queued = max(server.queued, newest.queued)
                growing = _grows(readings) and settings.is_notable(newest.unapplied, newest.queued)
                has_lasted = high_since is not None and read_at - high_since >= patience
                if growing or (has_lasted and _stays_high(readings, settings)):
                    server.lasting.append(LastingBacklog(account, newest, growing))
                elif high_since is not None:
                    server.in_doubt = True
        return dict(servers)


def _is_high(backlog: Backlog, settings: RaftBacklog) -> bool:
    return backlog.unapplied > settings.unapplied or backlog.queued > settings.queued


def _continued(streak: _Streak | None, backlog: Backlog, settings: RaftBacklog, now: float) -> _Streak:
    readings, high_since = streak or ([], None)
    if not _is_high(backlog, settings):
        high_since = None
    elif high_since is None:
        high_since = now
    return _Streak([*readings, backlog][-_READINGS_GROWING:], high_since)


def _stays_high(readings: list[Backlog], settings: RaftBacklog) -> bool:
    return len(readings) >= _READINGS_HIGH and all(_is_high(r, settings) for r in readings[-_READINGS_HIGH:])


def _grows(readings: list[Backlog]) -> bool:
    steps = list(pairwise(readings))
    return len(readings) >= _READINGS_GROWING and (
        all(earlier.unapplied < later.unapplied for earlier, later in steps)
        or all(earlier.queued < later.queued for earlier, later in steps)
    )

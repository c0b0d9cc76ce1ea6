"""Tells a Raft backlog that stays or grows from a moment's burst."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from nats_balance.common.debounce import Condition, Debouncer, Streak
from nats_balance.config.schema import Config
from nats_balance.model.evidence import Backlog, Backlogs
from nats_balance.model.snapshot import ServerName

_READINGS_HIGH, _RISES_IN_A_ROW = 3, 4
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


class BacklogHigh(Condition, frozen=True):
    raft_group: str


class BacklogRose(Condition, frozen=True):
    raft_group: str
    figure: str


@dataclass
class RememberedBacklogs:
    """Of one account on one server."""

    server: ServerName
    read_at: float
    lasting: list[LastingBacklog]
    high: list[tuple[BacklogHigh, Streak]]
    rising: list[tuple[BacklogRose, Streak]]


class _AccountBacklogs:
    """One account on one server. Accounts are read in turns, so each counts its own readings."""

    def __init__(self) -> None:
        self.read_at = 0.0
        self.latest: dict[str, Backlog] = {}
        self.lasting: list[LastingBacklog] = []
        self.in_doubt = False
        self._high, self._rising = Debouncer(polls=_READINGS_HIGH), Debouncer(polls=_RISES_IN_A_ROW)

    def update(self, account: str, backlogs: list[Backlog], config: Config, now: float) -> None:
        settings, before = config.checks.raft_backlog, self.latest
        self.read_at, self.latest = now, {backlog.raft_group: backlog for backlog in backlogs}
        self.lasting, self.in_doubt = [], False
        self._high.next_poll(now)
        self._rising.next_poll(now)
        for name, backlog in self.latest.items():
            is_high = backlog.unapplied > settings.unapplied or backlog.queued > settings.queued
            stays_high = (
                is_high and self._high.observe(BacklogHigh(name), at_least=config.confirm_after).confirmed
            )
            keeps_rising = name in before and self._keeps_rising(before[name], backlog)
            growing = keeps_rising and settings.is_notable(backlog.unapplied, backlog.queued)
            if growing or stays_high:
                self.lasting.append(LastingBacklog(account, backlog, growing))
            elif is_high:
                self.in_doubt = True

    def remember(self, server: ServerName) -> RememberedBacklogs:
        high, rising = self._high.streaks(BacklogHigh), self._rising.streaks(BacklogRose)
        return RememberedBacklogs(server, self.read_at, self.lasting, high, rising)

    def resume(self, memory: RememberedBacklogs) -> None:
        self.read_at, self.lasting = memory.read_at, memory.lasting
        self.latest = {own.backlog.raft_group: own.backlog for own in memory.lasting}
        self._high.resume(memory.high)
        self._rising.resume(memory.rising)

    def _keeps_rising(self, before: Backlog, now: Backlog) -> bool:
        streaks = [
            self._rising.observe(BacklogRose(now.raft_group, figure))
            for figure in ("unapplied", "queued")
            if getattr(now, figure) > getattr(before, figure)
        ]
        return any(streak.confirmed for streak in streaks)


class BacklogTracker:
    def __init__(self) -> None:
        self._accounts: dict[tuple[ServerName, str], _AccountBacklogs] = defaultdict(_AccountBacklogs)

    def remember(self) -> list[RememberedBacklogs]:
        """Only those that have lasted, so that no old reading can stand for a healthy one."""
        return [own.remember(server) for (server, _), own in self._accounts.items() if own.lasting]

    def resume(self, remembered: list[RememberedBacklogs]) -> None:
        for memory in remembered:
            self._accounts[memory.server, memory.lasting[0].account].resume(memory)

    def update(
        self, read: Backlogs, ready: set[ServerName], config: Config, now: float
    ) -> dict[ServerName, ServerBacklog]:
        """Add this poll's readings, and return each ready server's backlog over all its accounts."""
        for (name, account), backlogs in read.items():
            self._accounts[name, account].update(account, backlogs, config, now)
        servers: dict[ServerName, ServerBacklog] = defaultdict(ServerBacklog)
        for (name, account), own in list(self._accounts.items()):
            if name not in ready or now - own.read_at >= _STALE_SECONDS:
                del self._accounts[name, account]
                continue
            server = servers[name]
            server.lasting += own.lasting
            server.in_doubt |= own.in_doubt
            for backlog in own.latest.values():
                server.unapplied = max(server.unapplied, backlog.unapplied)
                server.queued = max(server.queued, backlog.queued)
        return dict(servers)

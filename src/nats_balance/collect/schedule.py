"""When each of one server's pages is due, and when each account is."""

import math
from collections.abc import Collection, Hashable
from typing import Any, Generic, TypeVar

from nats_balance.common.clock import Clock
from nats_balance.transport.pages import Page

K = TypeVar("K", bound=Hashable)
_PAUSE_SECONDS = 60
_SECONDS_PER_ACCOUNT, _SHORTEST_CYCLE, _LONGEST_CYCLE = 3, 30, 300


class PageSchedule:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due_at: dict[Page[Any], float] = {}
        self._paused_until: dict[Page[Any], float] = {}

    def is_due(self, page: Page[Any]) -> bool:
        return self._clock.now() >= max(
            self._due_at.get(page, -math.inf), self._paused_until.get(page, -math.inf)
        )

    def note_read(self, page: Page[Any]) -> None:
        self._due_at[page] = self._clock.now() + page.every

    def make_due(self, page: Page[Any]) -> None:
        """Ahead of its cycle, unless it is paused."""
        self._due_at.pop(page, None)

    def pause(self, page: Page[Any]) -> None:
        """For a page that the server lacks, or that is costly to fail."""
        self._paused_until[page] = self._clock.now() + _PAUSE_SECONDS


class AccountSchedule(Generic[K]):
    """For a request that is made once for each account. The more accounts, the longer the cycle."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._read_at: dict[K, float] = {}
        self._paused_until: dict[K, float] = {}

    def due(self, accounts: Collection[K], at_most: float = _LONGEST_CYCLE) -> list[K]:
        """Return those that are due, the longest waiting first. `at_most` shortens the cycle this once."""
        now = self._clock.now()
        cycle = min(max(_SHORTEST_CYCLE, _SECONDS_PER_ACCOUNT * len(accounts)), at_most)
        self._read_at = {account: self._read_at.get(account, -math.inf) for account in accounts}
        self._paused_until = {account: until for account, until in self._paused_until.items() if until > now}
        return [
            account
            for account in sorted(accounts, key=self._read_at.__getitem__)
            if now - self._read_at[account] >= cycle and account not in self._paused_until
        ]

    def note_read(self, account: K) -> None:
        self._read_at[account] = self._clock.now()

    def make_due(self, account: K) -> None:
        self._read_at.pop(account, None)

    def pause(self, account: K) -> None:
        """After a failure, so that it costs the other accounts nothing."""
        self._paused_until[account] = self._clock.now() + _PAUSE_SECONDS
        self.note_read(account)

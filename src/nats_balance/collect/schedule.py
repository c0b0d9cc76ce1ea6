"""When each of one server's pages is due."""

import math
from typing import Any

from nats_balance.common.clock import Clock
from nats_balance.transport.pages import Page

_PAUSE_SECONDS = 60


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

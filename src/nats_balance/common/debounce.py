"""The one way to ask "has this lasted?"."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec import Struct


class Condition(Struct, frozen=True, gc=False):
    """The key of something that a poll can observe. Each kind is a subclass, so kinds never collide."""


C = TypeVar("C", bound=Condition)


class Streak(Struct, gc=False):
    """The polls in a row that have observed one condition."""

    since: float
    """When the first of them ended."""
    previously_ok: bool
    """The poll before the first of them could have observed it, and did not."""
    polls: int = 0
    confirmed: bool = False


class Debouncer:
    """Confirms a condition once `polls` polls in a row have observed it, over at least `seconds`.

    A condition that a poll does not observe has ended, and is forgotten.
    """

    def __init__(self, *, polls: int = 1, seconds: float = 0) -> None:
        self.polls, self.seconds = polls, seconds
        self.began = self.ended = 0.0
        """The times of the current poll."""
        self._previous: dict[Condition, Streak] = {}
        self._current: dict[Condition, Streak] = {}

    def next_poll(self, began: float, ended: float | None = None) -> None:
        """Start a poll. A streak counts from the end of its first poll to the start of its last."""
        self.began, self.ended = began, began if ended is None else ended
        self._previous, self._current = self._current, {}

    def observe(self, condition: Condition, *, previously_ok: bool = False, at_least: float = 0) -> Streak:
        """Count the condition, once a poll. `at_least` raises `seconds` for this one."""
        streak = self._current.get(condition)
        if streak is None:
            streak = self._previous.get(condition) or Streak(self.ended, previously_ok)
            self._current[condition] = streak
            streak.polls += 1
            lasted = max(0, self.began - streak.since)
            streak.confirmed |= streak.polls >= self.polls and lasted >= max(self.seconds, at_least)
        return streak

    def previous(self, condition: Condition) -> Streak | None:
        """Return the condition's streak, if the previous poll left one."""
        return self._previous.get(condition)

    def keep(self, condition: Condition) -> None:
        """Carry a streak over a poll that cannot tell, without counting that poll."""
        if streak := self._previous.get(condition):
            self._current[condition] = streak

    def restart(self, condition: Condition) -> None:
        """End the condition's streak, so that this poll may begin a new one."""
        self._previous.pop(condition, None)

    @property
    def observed(self) -> Mapping[Condition, Streak]:
        """All of the current poll's conditions."""
        return self._current

    def streaks(self, kind: type[C]) -> list[tuple[C, Streak]]:
        """Return the current poll's conditions of exactly that kind."""
        return [(condition, own) for condition, own in self._current.items() if type(condition) is kind]

    def resume(self, streaks: Iterable[tuple[Condition, Streak]]) -> None:
        """Take up the streaks of an earlier process. Each ends unless the next poll observes it again."""
        self._current.update(streaks)

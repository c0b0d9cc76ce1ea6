"""The recent events. Each type has its own room, so that a flood of elections pushes out nothing else."""

from collections import Counter, deque
from collections.abc import Iterable

from nats_balance.model.events import Event

_ROOM = 1000
_ROOM_FOR_ELECTIONS = 10_000


class Timeline:
    def __init__(self) -> None:
        self._by_type: dict[str, deque[Event]] = {}
        self._dropped: Counter[str] = Counter()

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.type not in self._by_type:
                room = _ROOM_FOR_ELECTIONS if event.type == "election" else _ROOM
                self._by_type[event.type] = deque(maxlen=room)
            kept = self._by_type[event.type]
            if len(kept) == kept.maxlen:
                self._dropped[event.type] += 1
            kept.append(event)

    def retract(self, events: Iterable[Event]) -> None:
        for event in events:
            if event in self._by_type.get(event.type, ()):
                self._by_type[event.type].remove(event)

    def contents(self) -> tuple[list[Event], dict[str, int]]:
        """Copies, for another thread: the events in no order, and how many of each type were pushed out."""
        return [event for kept in self._by_type.values() for event in kept], dict(self._dropped)

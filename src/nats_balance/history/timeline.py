"""The recent events. Each type has its own room, so that a flood of elections pushes out nothing else."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from nats_balance.model.events import Event

_ROOM = 1000
_ROOM_FOR_ELECTIONS = 10_000


@dataclass(frozen=True)
class EventSelection:
    """An empty field selects everything."""

    since: datetime | None = None
    until: datetime | None = None
    server: str = ""
    stream: str = ""
    """STREAM or ACCOUNT/STREAM."""
    types: tuple[str, ...] = ()

    def matches(self, event: Event) -> bool:
        account, slash, stream = self.stream.rpartition("/")
        return (
            (self.since is None or event.last_moment >= self.since)
            and (self.until is None or event.time <= self.until)
            and (not self.types or event.type in self.types)
            and (not self.server or event.involves(self.server))
            and (not self.stream or event.concerns(account if slash else None, stream))
        )


@dataclass(frozen=True)
class Excerpt:
    """Some events of the timeline, in no order."""

    events: list[Event] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """By type: how many older ones there was no room for."""
    unknown: str = ""
    """Why any others may be missing."""

    def narrowed(self, selection: EventSelection) -> "Excerpt":
        return Excerpt(list(filter(selection.matches, self.events)), self.dropped, self.unknown)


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

    def take_out(self, contents: Excerpt) -> None:
        """Remove what an earlier call of `contents` returned."""
        # By identity, because two elections can be equal.
        taken = set(map(id, contents.events))
        for name, kept in self._by_type.items():
            self._by_type[name] = deque((event for event in kept if id(event) not in taken), kept.maxlen)
        self._dropped -= contents.dropped

    def contents(self) -> Excerpt:
        """Return a copy, for another thread."""
        return Excerpt([event for kept in self._by_type.values() for event in kept], self._dropped.copy())

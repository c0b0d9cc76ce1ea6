"""A part of the timeline, as `events` and its route give it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from nats_balance.history.timeline import EventSelection, Excerpt
from nats_balance.model.events import Event, Gap, ServerStop


class EventsAnswer(Struct):
    events: list[Event]
    """Oldest first."""
    dropped: dict[str, int]
    """By type: how many older ones there was no room for."""
    gaps: list[Gap]
    """Those in the span that was asked for, whatever else was."""
    known_since: datetime
    """Nothing was watched or is kept from before this."""
    unknown: list[str]
    """Why any other events may be missing."""


@dataclass(frozen=True)
class TimelineView:
    """The timeline at one moment, for another thread."""

    find: Callable[[EventSelection], Excerpt]
    known_since: datetime

    def answer(self, selection: EventSelection) -> EventsAnswer:
        found = self.find(selection)
        gaps = self.find(EventSelection(selection.since, selection.until, types=("gap",))).events
        return EventsAnswer(
            sorted(found.events, key=_time_of),
            dict(found.dropped),
            sorted((gap for gap in gaps if isinstance(gap, Gap)), key=_time_of),
            self.known_since,
            [found.unknown] if found.unknown else [],
        )


def with_gaps(answer: EventsAnswer) -> list[Event]:
    """Return the events with every gap in its place, so that no filter makes a gap look quiet."""
    others = (event for event in answer.events if not isinstance(event, Gap))
    return sorted((*others, *answer.gaps), key=_time_of)


def _time_of(event: Event) -> tuple[datetime, bool]:
    """A stop is never later than the start after it, and can have the same time."""
    return event.time, not isinstance(event, ServerStop)

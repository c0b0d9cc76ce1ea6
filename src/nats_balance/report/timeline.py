"""A part of the timeline, as `events` and its route give it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from nats_balance.model.events import Event


class EventsAnswer(Struct):
    events: list[Event]
    """Oldest first."""
    dropped: dict[str, int]
    """By type: how many older ones have been pushed out."""


@dataclass(frozen=True)
class EventSelection:
    """An empty field selects everything."""

    since: str = ""
    """A duration."""
    server: str = ""
    stream: str = ""
    """STREAM or ACCOUNT/STREAM."""
    type: str = ""


def select_events(
    events: Iterable[Event], selection: EventSelection, earliest: datetime | None
) -> list[Event]:
    account, slash, stream = selection.stream.rpartition("/")
    return sorted(
        (
            event
            for event in events
            if (earliest is None or event.time >= earliest)
            and selection.type in ("", event.type)
            and (not selection.server or event.involves(selection.server))
            and (not selection.stream or event.concerns(account if slash else None, stream))
        ),
        key=lambda event: event.time,
    )

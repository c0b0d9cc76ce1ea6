"""The timeline at a terminal."""

from datetime import datetime

from msgspec import Struct
from rich.console import Console

from nats_balance.common.text import count, listing, timestamp
from nats_balance.report.terminal import STYLES, say


class ToldEvent(Struct):
    """What every type of event has, also those of a newer exporter."""

    time: datetime
    type: str
    message: str


class EventList(Struct):
    """An older exporter gives only the first two."""

    events: list[ToldEvent]
    dropped: dict[str, int]
    gaps: list[ToldEvent] = []
    known_since: datetime | None = None
    unknown: list[str] = []


def print_events(listed: EventList, since: datetime, until: datetime | None, out: Console) -> None:
    if listed.known_since and listed.known_since > since:
        say(out, f"The timeline begins at {timestamp(listed.known_since.timestamp())}.", "dim")
    gaps = [gap for gap in listed.gaps if gap not in listed.events]
    for event in sorted([*gaps, *listed.events], key=lambda event: event.time):
        line = f"{event.time:%Y-%m-%d %H:%M:%S}Z  {event.type:<14}  {event.message}"
        say(out, line, STYLES["unknown"] if event.type == "gap" else "")
    if not listed.events:
        end = f" and until {timestamp(until.timestamp())}" if until else ""
        say(out, f"The exporter has no such event since {timestamp(since.timestamp())}{end}.")
    if listed.dropped:
        dropped = listing(count(number, f"{kind} event") for kind, number in listed.dropped.items())
        say(out, f"There was no room for the oldest {dropped}. An earlier --until may show some.", "dim")
    for reason in listed.unknown:
        say(out, f"This may be incomplete: {reason}.", STYLES["unknown"])

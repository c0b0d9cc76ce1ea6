"""What a run says of itself. It is the name of a connection, which its server lists once that has closed.

So it needs no permission, stores nothing, and is there for an exporter that polls after the run has ended.
Exporters and runs of different releases meet, so fields may only be added.
"""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from nats_balance.model.snapshot import Asset

_PREFIX = "nats-balance "


class RollProgress(Struct, frozen=True):
    """How far a roll has come. The next one goes on from there, if this one does not end."""

    key: str
    """A digest of its command, its version and the servers' names."""
    restarted: tuple[int, ...]
    """Positions among the sorted names."""
    left: tuple[int, ...]
    """The first has its turn. Empty once the roll has ended."""
    process: str = ""
    """The id that the first had before its restart. Empty once its command has failed."""


class Announcement(Struct, frozen=True, omit_defaults=True):
    run: Annotated[str, Meta(pattern=r"\A[0-9a-f-]{1,40}\Z")]
    command: Annotated[str, Meta(pattern=r"\A[a-z-]{1,20}\Z")]
    what: Literal["run", "first change", "step-down", "restart"]
    """The connection that says `run` stays open for as long as the run lasts, however that ends."""
    group: Asset | None = None
    connection: int = 0
    """Which of its `run` connections is meant. A roll opens another before it stops the server of one."""
    progress: RollProgress | None = None

    @property
    def name(self) -> str:
        return _PREFIX + msgspec.json.encode(self).decode()


class HeardAnnouncement(Struct, frozen=True):
    announcement: Announcement
    connection: tuple[str, datetime]
    """Its server's name, and when it closed by that server's clock. No other has the same."""
    at: float
    """The same time, on our monotonic clock."""


class HeardAnnouncements(Struct, frozen=True):
    heard: list[HeardAnnouncement]
    why_incomplete: str
    """Empty if every server that answers has given all of them."""
    is_refused: bool
    """That will last until someone allows the page."""


def announcement_in(name: str) -> Announcement | None:
    if not name.startswith(_PREFIX):
        return None
    try:
        return msgspec.json.decode(name.removeprefix(_PREFIX), type=Announcement)
    except (msgspec.DecodeError, RecursionError):
        return None

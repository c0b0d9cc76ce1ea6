"""What the timing of the servers has shown."""

from typing import Literal

from msgspec import Struct

from nats_balance.model.snapshot import ServerName


class Interruption(Struct, frozen=True):
    """A time in which one process of a server was out of service, or out of our reach."""

    kind: Literal["stall", "isolation", "unreachable"]
    """
    stall: it answered nobody.
    isolation: its peers did not hear it, although it did not hang.
    unreachable: only we missed it, as far as we can tell.
    """
    server: ServerName
    began: float
    seconds: float
    confirmed: bool = False
    """Its peers missed it; or, where it was unreachable, something shows that it was running."""


class Pause(Struct, frozen=True):
    """A time in which the exporter itself did not run."""

    began: float
    seconds: float


class Timing(Struct, frozen=True):
    """What the small requests between two polls have shown."""

    slowest: dict[ServerName, float | None]
    """For each server that is timed; None if it has not answered."""
    interruptions: tuple[Interruption, ...] = ()
    """Those that have ended."""
    pauses: tuple[Pause, ...] = ()
    last_answers: dict[str, float] = {}
    """By server id, also for the process before a restart."""

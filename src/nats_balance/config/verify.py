"""The settings for reading and comparing the messages of each copy."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from nats_balance.config.fields import setting, several
from nats_balance.config.values import byte_size, duration, switch, words

_MINUTES_A_DAY = 24 * 60
_LOWEST_RATE = 2**16
_TIME = r"([0-9]{1,2})(?::([0-5][0-9]))?"


class Window(NamedTuple):
    """In minutes after midnight, UTC. It may end on the next day."""

    start: int
    end: int

    def is_open(self, wall: float) -> bool:
        length = (self.end - self.start) % _MINUTES_A_DAY or _MINUTES_A_DAY
        return (wall / 60 - self.start) % _MINUTES_A_DAY < length

    def __str__(self) -> str:
        return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in self)


def window(text: str) -> Window:
    found = re.fullmatch(rf"{_TIME}\s*[-\N{{EN DASH}}]\s*{_TIME}\s*(?:utc|z)?", text.strip().lower())
    if found:
        start, end = (60 * int(found[at]) + int(found[at + 1] or 0) for at in (1, 3))
        if start != end and max(start, end) <= _MINUTES_A_DAY:
            return Window(start, end)
    raise ValueError(f"{text!r} is not two different times of day in UTC, such as 22:00-05:30")


def rate(text: str) -> int:
    """Bytes a second. 0 is no cap."""
    size = text.strip().lower().removesuffix("/s")
    return 0 if size in ("0", "unlimited") else byte_size(_LOWEST_RATE)(size)


@dataclass(frozen=True)
class Verify:
    enabled: bool = setting(
        "false", switch, "Let `serve` verify the streams of every account that has a login, in turn."
    )
    every: float = setting("24h", duration(1, 365 * 86400), "How often each stream is verified.")
    retry: float = setting(
        "5m", duration(1, 365 * 86400), "How soon one is read again that was damaged, or could not be read."
    )
    rate: int = setting(
        "8MiB", rate, "Bytes read in a second, from all copies together; 0 for no cap. Also for the commands."
    )
    window: Window | None = setting(
        "", window, "Read only at these times of day in UTC, such as 22:00-05:30."
    )
    exclude_streams: tuple[str, ...] = several(
        "", words, "Streams that `serve` does not verify: STREAM or ACCOUNT/STREAM patterns."
    )

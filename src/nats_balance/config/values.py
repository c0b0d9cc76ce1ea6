"""Parsers for single values as people type them. Each raises ValueError with the cause."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nats_balance.common.failures import UserError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_LONGEST_AGO = 3650 * 86400
_SECONDS = {
    **dict.fromkeys(("ms", "msec"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


class ConfigError(UserError):
    """Bad settings. The message says where and why, and holds no secret."""


@dataclass(frozen=True)
class Secret:
    """Text that never shows in a repr, and so never in a log or a traceback."""

    value: str = field(repr=False)


@dataclass(frozen=True)
class Address:
    host: str
    """Empty for all interfaces."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _plain(text: str) -> str:
    return text.strip().lower().replace("\N{NO-BREAK SPACE}", " ")


def _number(text: str, example: str) -> float:
    digits = _plain(text).removeprefix("+")
    if not re.fullmatch(f"-?{_NUMBER}", digits):
        hint = "; use a point for decimals and no thousands separator" if "," in text else ""
        raise ValueError(f"{text!r} is not {example}{hint}")
    return float(digits)


def _within(value: float, text: str, low: float, high: float, unit: str = "") -> float:
    if not low <= value <= high:
        raise ValueError(f"{text.strip()} is out of range: use {low:.15g}{unit} to {high:.15g}{unit}")
    return value


def whole(low: int, high: int = 10**9) -> Callable[[str], int]:
    def parse(text: str) -> int:
        value = _within(_number(text, "a whole number"), text, low, high)
        if not value.is_integer():
            raise ValueError(f"{text!r} is not a whole number")
        return int(value)

    return parse


def ratio(low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        plain = _plain(text)
        value = _number(plain.removesuffix("%").removesuffix("x"), "a ratio such as 1.5, 0.9 or 90%")
        if plain.endswith("%"):
            value /= 100
        elif high == 1 and 1 < value <= 100:
            raise ValueError(f"{plain} is out of range: write {plain}% or {value / 100:g}")
        return _within(value, text, low, high)

    return parse


def duration(low: float, high: float = 7 * 86400) -> Callable[[str], float]:
    def parse(text: str) -> float:
        plain = _plain(text)
        if re.fullmatch(f"[+-]?{_NUMBER}", plain):
            return _within(float(plain), text, low, high, "s")
        part = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
        parts = part.findall(plain[:100])
        if not parts or part.sub("", plain[:100]) or any(unit not in _SECONDS for _, unit in parts):
            raise ValueError(f"{text!r} is not a duration such as 15, 15s or 1m30s")
        return _within(sum(float(number) * _SECONDS[unit] for number, unit in parts), text, low, high, "s")

    return parse


def time_span(since: str, until: str, now: datetime) -> tuple[datetime | None, datetime | None]:
    """An empty text leaves that side open. Each error begins with the name of its side."""
    began = _moment("since", since, now) if since else None
    ended = _moment("until", until, now) if until else None
    if ended and not ended.microsecond:
        # Times are shown in whole seconds, so one that is copied must still include its event.
        ended = ended.replace(microsecond=999_999)
    if began and ended and began > ended:
        raise ValueError(f"until: {until} is earlier than the start, {since}")
    return began, ended


def _moment(side: str, text: str, now: datetime) -> datetime:
    """A timestamp, in UTC unless it names an offset, or a duration before `now`."""
    plain = _plain(text).upper().removesuffix("UTC").strip()
    if plain == "NOW":
        return now
    try:
        if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", plain):
            return datetime.fromtimestamp(float(plain), UTC)
        if not re.match(r"(19|2[0-9])[0-9]{2}-", plain):
            return now - timedelta(seconds=duration(0, _LONGEST_AGO)(text))
        # In a URL, the plus of an offset turns into a space.
        parsed = datetime.fromisoformat(re.sub(r"(:[0-9.]+) (?=[0-9:]+$)", r"\1+", plain))
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{side}: {text!r} is neither a duration such as 2h nor a timestamp such as 2027-01-31T14:05:00Z"
        ) from None


def byte_size(low: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgtp])(i?))?b?", _plain(text)[:100])
        if not match:
            raise ValueError(f"{text!r} is not a size such as 512MiB or 1 GB")
        number, prefix, binary = match.groups()
        scale = (1024 if binary else 1000) ** ("kmgtp".index(prefix) + 1) if prefix else 1
        return round(_within(float(number) * scale, text, low, 1e18, " bytes"))

    return parse


def switch(text: str) -> bool:
    if _plain(text) in ("true", "yes", "on", "1"):
        return True
    if _plain(text) in ("false", "no", "off", "0"):
        return False
    raise ValueError(f"{text!r} is neither true nor false")


def one_of(*choices: str, **aliases: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        choice = aliases.get(_plain(text), _plain(text))
        if choice not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return choice

    return parse


def word(text: str) -> str:
    return text.strip()


def words(text: str) -> tuple[str, ...]:
    return tuple(filter(None, re.split(r"[,\s]+", text)))


def stream_names(text: str) -> tuple[str, ...]:
    for name in words(text):
        account, _, stream = name.rpartition("/")
        if not account or not stream or not set(stream).isdisjoint("*>."):
            raise ValueError(f"expected ACCOUNT/STREAM, without wildcards, and not {name!r}")
    return words(text)


def path(text: str) -> Path:
    if "\0" in text:
        raise ValueError("a path cannot hold a NUL character")
    try:
        return Path(text.strip()).expanduser()
    except RuntimeError as error:
        raise ValueError("the home directory in this path is not known") from error


def address(text: str) -> Address:
    host, _, port = text.strip().rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535 or not re.fullmatch(r"[\w.:%\[\]-]*", host):
        raise ValueError(f"{text!r} is not HOST:PORT or :PORT")
    return Address(host.strip("[]"), int(port))

"""Small helpers for sentences that people read."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime

_MOST_COMPARED = 5000


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def without_credentials(text: str) -> str:
    """For a message that quotes what a user typed, which may be a URL in the wrong place."""
    # As a path, a URL has lost one of its slashes.
    text = re.sub(r"(?i)\b((?:nats|tls|https?|wss?):/{1,2})\S*@", r"\1***@", text)
    return re.sub(r"[\w.%-]+:(?!/)\S*@", "***@", text)


def gist(error: str) -> str:
    """Of "ADDRESS: CAUSE; ADVICE", as a failed read is worded, only the cause."""
    return error.partition(";")[0].rpartition(": ")[2]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[object], most: int = 5, last: str = "and") -> str:
    items = list(names)
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def nearest(typed: str, names: Iterable[str], most: int = 3) -> list[str]:
    """The names that contain what was typed, or else those that resemble it, in any case."""
    known, wanted = {name.casefold(): name for name in names}, typed.casefold()
    found = [name for name in known if wanted in name][:most]
    # Comparing takes long, and a page must not wait for a fleet's every name.
    found = found or difflib.get_close_matches(wanted, list(known)[:_MOST_COMPARED], most)
    return [known[name] for name in found]


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if number < 1024:
            return f"{number:.0f} {unit}" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1024
    return f"{number:.1f} PiB"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def timestamp(seconds: float) -> str:
    """From seconds since 1970. `events --since` takes it as it is."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def per_second(rate: float) -> str:
    return f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"

"""Whether a message is due to expire. Each server decides that by its own clock."""

import re

from nats_balance.transport.wire import seconds_in
from nats_balance.verify.copy import Message

_LATE_SECONDS = 2
_TTL = re.compile(rb"\r\nNats-TTL: *([^\r]+)\r\n")


def is_expiring(message: Message, latest_clock: float, max_age: float, allows_ttl: bool) -> bool:
    """`latest_clock` is the time on the member whose clock is furthest ahead."""
    lifetimes = [max_age] if max_age else []
    if allows_ttl and (header := _TTL.search(message.headers or b"")):
        text = header[1].decode(errors="replace").strip()
        if text.lower() == "never":
            return False
        if ttl := seconds_in(f"{text}s" if text.isdecimal() else text):
            lifetimes.append(ttl)
    return bool(lifetimes) and message.time / 1e9 + min(lifetimes) < latest_clock + _LATE_SECONDS

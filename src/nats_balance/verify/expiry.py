"""Whether a message is due to expire. Each server decides that by its own clock."""

import re

from nats_balance.verify.copy import Message

_LATE_SECONDS = 2
_TTL = re.compile(rb"\r\nNats-TTL: *([^\r]+)\r\n")
_PART = re.compile(rb"([0-9]*\.?[0-9]+)(h|ms|m|s|ns|us|\xc2\xb5s|$)")
_SECONDS = {b"h": 3600, b"m": 60, b"s": 1, b"": 1, b"ms": 1e-3}


def is_expiring(message: Message, latest_clock: float, max_age: float, allows_ttl: bool) -> bool:
    """`latest_clock` is the time on the member whose clock is furthest ahead."""
    lifetimes = [max_age] if max_age else []
    if allows_ttl and (header := _TTL.search(message.headers or b"")):
        if header[1].strip().lower() == b"never":
            return False
        parts = _PART.findall(header[1])
        if ttl := sum(float(number) * _SECONDS.get(unit, 0) for number, unit in parts):
            lifetimes.append(ttl)
    return bool(lifetimes) and message.time / 1e9 + min(lifetimes) < latest_clock + _LATE_SECONDS

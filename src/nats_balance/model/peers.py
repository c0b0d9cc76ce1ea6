"""Peer ids, and the names behind them."""

import hashlib
import re
import string
from collections.abc import Iterable

_DIGITS = string.digits + string.ascii_uppercase + string.ascii_lowercase
_UNKNOWN = re.compile(r"Server name unknown.*\(peerID: (\w+)\)")
_STAND_IN = "unknown-peer-"


def peer_id(name: str) -> str:
    return "".join(_DIGITS[byte % 62] for byte in hashlib.sha256(name.encode()).digest()[:8])


def short_name(name: str) -> str:
    """The name, or a stand-in where the server itself does not know it."""
    if not name:
        return _STAND_IN + "unnamed"
    match = _UNKNOWN.fullmatch(name)
    return _STAND_IN + match[1] if match else name


def own_names(name: str) -> tuple[str, str]:
    """Return a server's name, and the stand-in for it."""
    return name, _STAND_IN + peer_id(name)


def is_stand_in(name: str) -> bool:
    return name.startswith(_STAND_IN)


def real_names(stand_ins: set[str], known: Iterable[str]) -> dict[str, str]:
    """Match stand-ins by hash with known names, and with their numbered siblings such as nats-3."""
    if not stand_ins:
        return {}
    candidates = set(known)
    numbered = {
        (m[1], len(m[2]), m[3])
        for name in candidates
        if (m := re.fullmatch(r"(.*?)([0-9]{1,4})(\D*)", name[:300]))
    }
    for head, width, tail in numbered:
        candidates.update(f"{head}{number:0{digits}}{tail}" for number in range(100) for digits in {1, width})
    return {stand_in: name for name in candidates if (stand_in := _STAND_IN + peer_id(name)) in stand_ins}

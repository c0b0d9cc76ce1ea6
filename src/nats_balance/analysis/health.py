"""The one definition of a healthy replica, which every check, gate and plan uses."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from nats_balance.model.snapshot import Cut, Fault, Group, Replica, Server

Health = Literal["healthy", "unsure", "unhealthy"]
"""`unsure`: its leader calls it healthy and its own server has not shown that, or its leader is too new."""


def leader_calls_it_healthy(replica: Replica, max_lag: int) -> bool:
    # `current` alone only means no lag this instant, and flickers under writes.
    return replica.contact == "heard" and (replica.current or replica.lag <= max_lag)


def fault_of(group: Group, server: str) -> Fault | None:
    """What is wrong with that copy, apart from what leaves it complete."""
    return next((fault for fault in group.faults if fault.server == server and not fault.is_harmless), None)


def health_of(group: Group, replica: Replica, servers: Mapping[str, Server], max_lag: int) -> Health:
    """Apart from its routes, which depend on who else is left: see `cut_off`."""
    server, fault = servers.get(replica.server), fault_of(group, replica.server)
    if replica.contact == "unknown" and group.reported_by_leader:
        return "unhealthy" if fault and fault.kind != "unproven" else "unsure"
    if not leader_calls_it_healthy(replica, max_lag):
        return "unhealthy"
    if fault:
        return "unsure" if fault.kind == "unproven" else "unhealthy"
    if server is None:
        return "unsure"
    if server.answered:
        return "healthy" if server.state == "ready" else "unhealthy"
    # The meta group is copied inside Raft, so there a leader that is known to hear it knows enough.
    return "healthy" if server.still_heard and not group.asset.stream else "unsure"


def is_filling(group: Group, name: str, servers: Mapping[str, Server]) -> bool:
    """A move has brought the copy in, and nothing is wrong with it that more time could not fix."""
    if not group.move or name not in group.move.arriving:
        return False
    fault = fault_of(group, name)
    is_damaged = fault is not None and fault.kind in ("diverged", "surplus")
    return name in servers and servers[name].state == "ready" and not is_damaged


def cut_off(members: Collection[str], cuts: Iterable[Cut], leader: str | None) -> set[str]:
    """Those to blame for the missing connections among the members: both ends, unless one is worse off."""
    blamed: set[str] = set()
    pairs = _pairs_among(members, cuts)
    while pairs:
        missing = Counter(name for pair in pairs for name in pair if name != leader)
        blamed |= {name for name in missing if missing[name] == max(missing.values())}
        pairs = [pair for pair in pairs if blamed.isdisjoint(pair)]
    return blamed


def connected_count(members: Collection[str], cuts: Iterable[Cut]) -> int:
    """How many of the members all reach each other. It may be too low, and is never too high."""
    left = len(members)
    pairs = _pairs_among(members, cuts)
    while pairs:
        ((worst, _),) = Counter(name for pair in pairs for name in pair).most_common(1)
        pairs = [pair for pair in pairs if worst not in pair]
        left -= 1
    return left


def _pairs_among(members: Collection[str], cuts: Iterable[Cut]) -> list[tuple[str, str]]:
    return [(cut.first, cut.second) for cut in cuts if cut.first in members and cut.second in members]

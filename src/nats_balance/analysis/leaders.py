"""Who leads how much, and how much would be fair."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.flow import Network
from nats_balance.model.snapshot import Server

Candidates = tuple[str, ...]
"""The servers that could lead a group."""


def can_choose_leaders(servers: Iterable[Server], domains: Collection[str]) -> bool:
    """Any server before NATS 2.11 refuses a step-down that names a target, even one outside the group."""
    known = (own for own in servers if own.member and own.domain in domains and own.state == "ready")
    return all(server.can_choose_leader for server in known)


@dataclass(frozen=True)
class LeaderSpread:
    servers: tuple[str, ...]
    placed: Counter[tuple[Candidates, str]]
    """Groups, by who could lead them and who does."""
    led: Counter[str]
    fair: dict[str, Fraction]
    """In groups: the most even spread that the placement allows, with groups divisible."""

    def share(self, server: str) -> float | None:
        return self.led[server] / self.led.total() if self.placed else None

    def fair_share(self, server: str) -> float | None:
        return float(self.fair[server] / self.led.total()) if self.placed else None

    def moves_to_even(self) -> int:
        return _moves_to_even(self.servers, frozenset(self.placed.items()))


@lru_cache(maxsize=16)  # Leaders seldom change between polls.
def _moves_to_even(servers: tuple[str, ...], placed: frozenset[tuple[tuple[Candidates, str], int]]) -> int:
    network = Network(servers)
    for (candidates, leader), groups in placed:
        network.supply((candidates, leader), groups)
        for candidate in candidates:
            network.connect((candidates, leader), candidate, cost=int(candidate != leader))
    flow = network.cheapest_even_flow()
    return sum(groups - flow[candidates, leader].get(leader, 0) for (candidates, leader), groups in placed)


def leader_spread(servers: Sequence[str], cohorts: Iterable[Cohort]) -> LeaderSpread:
    placed: Counter[tuple[Candidates, str]] = Counter()
    led: Counter[str] = Counter()
    by_candidates: Counter[Candidates] = Counter()
    for cohort in cohorts:
        if cohort.leader is not None and cohort.leader in servers:
            candidates = tuple(
                member
                for member in cohort.members
                if member in servers and (member == cohort.leader or member not in cohort.too_old)
            )
            placed[candidates, cohort.leader] += len(cohort.groups)
            led[cohort.leader] += len(cohort.groups)
            by_candidates[candidates] += len(cohort.groups)
    return LeaderSpread(
        tuple(servers), placed, led, fair_loads(tuple(servers), frozenset(by_candidates.items()))
    )


@lru_cache(maxsize=64)  # Placement seldom changes between polls.
def fair_loads(
    servers: tuple[str, ...], groups_by_candidates: frozenset[tuple[Candidates, int]]
) -> dict[str, Fraction]:
    network = Network(servers)
    for candidates, groups in groups_by_candidates:
        network.supply(candidates, groups)
        for candidate in candidates:
            network.connect(candidates, candidate)
    return network.even_loads()


def possible_leaders(cohort: Cohort, open_servers: set[str]) -> tuple[str, ...]:
    # A group with more members than it should have is being moved, and we cannot tell which will leave.
    if len(cohort.members) != cohort.size:
        return ()
    # Before NATS 2.11, a step-down could hand the lead to the copy that is not healthy.
    if cohort.state != "healthy" or cohort.is_pinned:
        return ()
    return tuple(sorted(open_servers.intersection(cohort.healthy or ()) - cohort.too_old))

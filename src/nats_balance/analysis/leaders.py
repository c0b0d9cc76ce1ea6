"""Who leads how much, and how much would be fair."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.flow import Network

Seats = tuple[str, ...]
"""The servers that could lead a group."""


@dataclass(frozen=True)
class LeaderSpread:
    servers: tuple[str, ...]
    placed: Counter[tuple[Seats, str]]
    """Groups, by who could lead them and who does."""
    led: Counter[str]
    fair: dict[str, Fraction]
    """In groups: the most even spread that the placement allows, with groups divisible."""

    def share(self, server: str) -> float | None:
        return self.led[server] / self.led.total() if self.placed else None

    def fair_share(self, server: str) -> float | None:
        return float(self.fair[server] / self.led.total()) if self.placed else None

    def moves_to_even(self) -> int:
        network = Network(self.servers)
        for (seats, leader), groups in self.placed.items():
            network.supply((seats, leader), groups)
            for seat in seats:
                network.connect((seats, leader), seat, cost=int(seat != leader))
        flow = network.cheapest_even_flow()
        return sum(
            groups - flow[seats, leader].get(leader, 0) for (seats, leader), groups in self.placed.items()
        )


def leader_spread(servers: Sequence[str], cohorts: Iterable[Cohort]) -> LeaderSpread:
    placed: Counter[tuple[Seats, str]] = Counter()
    led: Counter[str] = Counter()
    by_seats: Counter[Seats] = Counter()
    for cohort in cohorts:
        if cohort.leader is not None and cohort.leader in servers:
            seats = tuple(member for member in cohort.members if member in servers)
            placed[seats, cohort.leader] += len(cohort.groups)
            led[cohort.leader] += len(cohort.groups)
            by_seats[seats] += len(cohort.groups)
    return LeaderSpread(tuple(servers), placed, led, fair_loads(tuple(servers), frozenset(by_seats.items())))


@lru_cache(maxsize=64)  # Placement seldom changes between polls.
def fair_loads(
    servers: tuple[str, ...], groups_by_seats: frozenset[tuple[Seats, int]]
) -> dict[str, Fraction]:
    network = Network(servers)
    for seats, groups in groups_by_seats:
        network.supply(seats, groups)
        for seat in seats:
            network.connect(seats, seat)
    return network.even_loads()

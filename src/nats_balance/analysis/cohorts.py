"""Groups that look alike, taken together. A fleet has many groups but few kinds of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nats_balance.analysis.health import cut_off, health_of, is_filling
from nats_balance.model.snapshot import Cut, Group, Kind, Server

GroupState = Literal["healthy", "moving", "degraded", "leaderless"]
GROUP_STATES: tuple[GroupState, ...] = ("healthy", "moving", "degraded", "leaderless")


@dataclass(frozen=True)
class Cohort:
    """Groups of one kind and cluster with the same leader, and the same members in the same state."""

    groups: list[Group]
    kind: Kind
    cluster: str
    leader: str | None
    members: tuple[str, ...]
    size: int
    healthy: frozenset[str] | None
    """None without the leader's own view."""
    unsure: frozenset[str]
    """Their leader calls them healthy, and their own servers have not shown that."""
    cut_off: frozenset[str]
    """They would be healthy with a route to every other member."""
    filling: frozenset[str]
    """A move has brought them in, and they are not healthy yet."""
    is_pinned: bool = False
    """A plan must leave their leaders where they are."""

    @property
    def sample(self) -> Group:
        """Any one of the groups."""
        return self.groups[0]

    @property
    def too_old(self) -> set[str]:
        """The members whose servers cannot lead it."""
        return {fault.server for fault in self.sample.faults if fault.kind == "too_old"}

    @property
    def undercounting(self) -> set[str]:
        """The members that ignore another's votes, and so may not win an election."""
        return {fault.server for fault in self.sample.faults if fault.kind == "undercounts"}

    @property
    def not_running(self) -> set[str]:
        """The members whose servers are up and do not run it."""
        return {fault.server for fault in self.sample.faults if fault.kind == "not_running"}

    @property
    def replicated(self) -> bool:
        return self.size > 1

    @property
    def voters(self) -> int:
        """Raft counts the members that a group has. Only the meta group can have some without a name."""
        if self.kind == "meta" or len(self.members) == 1:
            return self.size
        return self.sample.raft_size or len(self.members)

    @property
    def state(self) -> GroupState | None:
        """None when it depends on a leader or a member that we could not ask."""
        if self.leader is None:
            return "leaderless"
        if self.healthy is None:
            return None
        if len(self.healthy) >= self.size:
            return "healthy"
        if len(self.healthy | self.filling) >= self.size:
            return "moving"
        return "degraded" if len(self.healthy | self.unsure | self.filling) < self.size else None


def cohort_of(
    groups: list[Group], servers: Mapping[str, Server], confirmed_cuts: Sequence[Cut], max_lag: int
) -> Cohort:
    first = groups[0]
    health = {replica.server: health_of(first, replica, servers, max_lag) for replica in first.replicas}
    healthy = frozenset(name for name in health if health[name] == "healthy")
    without_route = frozenset(cut_off(healthy, confirmed_cuts, first.leader))
    return Cohort(
        groups=groups,
        kind=first.asset.kind,
        cluster=first.cluster,
        leader=first.leader,
        members=first.members,
        size=first.size,
        healthy=healthy - without_route if first.reported_by_leader else None,
        unsure=frozenset(name for name in health if health[name] == "unsure"),
        cut_off=without_route,
        filling=frozenset(
            name for name in health if name not in healthy and is_filling(first, name, servers)
        ),
    )


def alike_by_domain(groups: Iterable[Group]) -> dict[str, list[list[Group]]]:
    alike: dict[tuple[Any, ...], list[Group]] = defaultdict(list)
    for group in groups:
        asset = group.asset
        alike[
            asset.domain,
            not asset.consumer,
            group.cluster,
            group.leader,
            group.reported_by_leader,
            group.wanted,
            group.replicas,
            group.faults,
            group.move,
            group.raft_size,
            group.in_repair,
        ].append(group)
    by_domain = defaultdict(list)
    for members in alike.values():
        by_domain[members[0].asset.domain].append(members)
    return by_domain

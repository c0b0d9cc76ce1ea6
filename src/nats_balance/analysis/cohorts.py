"""Groups that look alike, taken together. A fleet has many groups but few kinds of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from nats_balance.snapshot import Group, Kind, Replica

GroupState = Literal["healthy", "degraded", "leaderless"]
GROUP_STATES: tuple[GroupState, ...] = ("healthy", "degraded", "leaderless")


def is_healthy(replica: Replica, max_lag: int) -> bool:
    # `current` alone only means no lag this instant, and flickers under writes.
    return replica.contact == "heard" and (replica.current or replica.lag <= max_lag)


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

    @property
    def replicated(self) -> bool:
        return self.size > 1

    @property
    def voters(self) -> int:
        """Raft counts the members that a group has. Only the meta group can have some without a name."""
        return self.size if self.kind == "meta" or len(self.members) == 1 else len(self.members)

    @property
    def state(self) -> GroupState | None:
        """None when it has a leader that we could not ask."""
        if self.leader is None:
            return "leaderless"
        if self.healthy is None:
            return None
        return "healthy" if len(self.healthy) >= self.size else "degraded"


def cohort_of(groups: list[Group], max_lag: int) -> Cohort:
    first = groups[0]
    healthy = frozenset(replica.server for replica in first.replicas if is_healthy(replica, max_lag))
    return Cohort(
        groups,
        first.asset.kind,
        first.cluster,
        first.leader,
        first.members,
        first.size,
        healthy if first.witnessed else None,
    )


def cohorts_by_domain(groups: Iterable[Group], max_lag: int) -> dict[str, list[Cohort]]:
    alike: dict[tuple[Any, ...], list[Group]] = defaultdict(list)
    for group in groups:
        asset = group.asset
        alike[
            asset.domain,
            not asset.consumer,
            group.cluster,
            group.leader,
            group.witnessed,
            group.wanted,
            group.replicas,
        ].append(group)
    cohorts = defaultdict(list)
    for key, members in alike.items():
        cohorts[key[0]].append(cohort_of(members, max_lag))
    return cohorts

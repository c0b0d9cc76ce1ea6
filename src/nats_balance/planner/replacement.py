"""Whether the servers that remain have room to replace the replicas of lost ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.facts import DomainFacts
from nats_balance.model.snapshot import Group, Server, Snapshot
from nats_balance.planner.evacuation import evacuate, replicas_on
from nats_balance.planner.holds import Holds
from nats_balance.planner.safe_moves import SafeMoves


@dataclass
class Replacement:
    without_room: list[Group] = field(default_factory=list)
    is_certain: bool = True

    @property
    def has_room(self) -> bool | None:
        return not self.without_room if self.is_certain else None


def find_room(snapshot: Snapshot, domains: Sequence[DomainFacts], lost: Sequence[Server]) -> Replacement:
    result = Replacement(is_certain=not snapshot.filtered)
    for domain in domains:
        names = {server.name for server in lost if server.domain == domain.name}
        if names and (domain.not_ready or domain.unnamed):
            result.is_certain = False
        for cluster in domain.clusters:
            if names & cluster.ready_names:
                safe_moves = SafeMoves(domain, cluster, names, Holds(snapshot, domain))
                evacuation = evacuate(
                    safe_moves.layout, replicas_on(safe_moves.layout, names), safe_moves.places
                )
                result.without_room += {
                    stream.group.asset: stream.group for stream, _ in evacuation.unplaced
                }.values()
                result.is_certain &= evacuation.is_certain
    result.without_room.sort(key=lambda group: group.asset)
    return result

"""Where streams are allowed to live, and the most even spread of replicas that this allows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.flow import Network
from nats_balance.analysis.skew import skew
from nats_balance.snapshot import Group, Placement

Weight = Callable[[Group, Placement], int]


@dataclass(frozen=True)
class PlacementRules:
    tags: dict[str, frozenset[str]]
    """By server."""
    fault_domains: dict[str, str]
    """By server; no move may put a second replica of a stream in one.

    Without zones, each server is its own.
    """
    unique_tag: str
    streams: list[tuple[Group, Placement]]

    def eligible(self, tags: tuple[str, ...]) -> list[str]:
        wanted = {tag for tag in tags if not tag.startswith("!")}
        unwanted = {tag[1:] for tag in tags if tag.startswith("!")} | {"!jetstream"}
        needs_zone = self.unique_tag and not self._names_a_zone(tags)
        return [
            server
            for server, own in self.tags.items()
            if wanted <= own
            and not unwanted & own
            and (not needs_zone or any(tag.startswith(self.unique_tag) for tag in own))
        ]

    def fault_domain(self, server: str, tags: tuple[str, ...]) -> str:
        return server if self._names_a_zone(tags) else self.fault_domains.get(server, server)

    def _names_a_zone(self, tags: tuple[str, ...]) -> bool:
        """The server waives unique_tag for a stream that asks for such a tag."""
        return bool(self.unique_tag) and any(tag.startswith(self.unique_tag) for tag in tags)

    def best_skew(self, weight: Weight) -> dict[str, float]:
        """Each server's skew in the most even placement allowed, with streams divisible."""
        alike: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
        for group, placement in self.streams:
            alike[placement.tags, group.members] += weight(group, placement)
        network = Network(list(self.tags))
        for (tags, members), units in alike.items():
            here = [member for member in members if member in self.tags]
            # Where it is now is allowed too, even if the rules have changed since.
            held = Counter(self.fault_domain(member, tags) for member in here)
            network.supply((tags, members), units * len(here))
            for server in sorted({*self.eligible(tags), *here}):
                zone = self.fault_domain(server, tags)
                network.connect((tags, members), (tags, members, zone), units * max(held[zone], 1))
                network.connect((tags, members, zone), server, units)
        return skew(network.even_loads())


def placement_rules(cluster: ClusterFacts) -> PlacementRules:
    known = {placement.asset: placement for placement in cluster.placements}
    cohorts = [cohort for cohort in cluster.cohorts if cohort.kind == "stream"]
    streams = [
        (group, known.get(group.asset) or Placement(group.asset, group.size))
        for cohort in cohorts
        for group in cohort.groups
    ]
    tags = {server.name: frozenset(tag.lower() for tag in server.tags) for server in cluster.members}
    unique_tag = max(server.unique_tag for server in cluster.members).lower()
    zones = {server.name: server.zone for server in cluster.members}
    if unique_tag:
        zones = {
            name: min((tag for tag in own if tag.startswith(unique_tag)), default=name)
            for name, own in tags.items()
        }
    elif not all(zones.values()) or len(set(zones.values())) < cluster.settings.zone_fragile.min_zones:
        # Otherwise zones bind even without unique_tag, which 2.9 does not report: no move should crowd a
        # zone.
        zones = {}
    return PlacementRules(tags, zones, unique_tag, streams)

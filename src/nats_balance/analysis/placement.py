"""Where streams are allowed to live, and the most even spread of replicas that this allows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.flow import Network
from nats_balance.analysis.skew import skew
from nats_balance.model.snapshot import Group, Replica, StreamConfig

Weight = Callable[[Group, StreamConfig], int]


class _Freedom(NamedTuple):
    """Where a stream may be. Where it is now is allowed too, even if the rules have changed since."""

    tags: tuple[str, ...]
    replicas: int
    strays: frozenset[str]
    """Members that its tags do not allow."""
    crowded: tuple[tuple[str, int], ...]
    """The zones in which it has several replicas."""


@dataclass(frozen=True)
class PlacementRules:
    tags: dict[str, frozenset[str]]
    """By server."""
    fault_domains: dict[str, str]
    """By server; no move may put a second replica of a stream in one.

    Without zones, each server is its own.
    """
    unique_tag: str
    streams: list[tuple[Group, StreamConfig]]
    in_maintenance: frozenset[str]

    def eligible(self, tags: tuple[str, ...]) -> list[str]:
        wanted = {tag for tag in tags if not tag.startswith("!")}
        unwanted = {tag[1:] for tag in tags if tag.startswith("!")} | {"!jetstream"}
        needs_zone = self.unique_tag and not self._names_a_zone(tags)
        return [
            server
            for server, own in self.tags.items()
            if server not in self.in_maintenance
            and wanted <= own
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
        network = Network([server for server in self.tags if server not in self.in_maintenance])
        eligible = {tags: set(self.eligible(tags)) for tags in {config.tags for _, config in self.streams}}
        by_members: Counter[tuple[tuple[str, ...], tuple[Replica, ...]]] = Counter()
        for group, config in self.streams:
            by_members[config.tags, group.replicas] += weight(group, config)
        # Streams that keep the rules are alike wherever they are now, so the network stays small.
        alike: Counter[_Freedom] = Counter()
        for (tags, replicas), units in by_members.items():
            members = (replica.server for replica in replicas)
            here = [name for name in members if name in self.tags and name not in self.in_maintenance]
            held = Counter(self.fault_domain(member, tags) for member in here)
            crowded = tuple(sorted((zone, number) for zone, number in held.items() if number > 1))
            alike[_Freedom(tags, len(here), frozenset(here) - eligible[tags], crowded)] += units
        for freedom, units in alike.items():
            network.supply(freedom, units * freedom.replicas)
            for server in sorted(eligible[freedom.tags] | freedom.strays):
                zone = self.fault_domain(server, freedom.tags)
                network.connect(freedom, (freedom, zone), units * dict(freedom.crowded).get(zone, 1))
                network.connect((freedom, zone), server, units)
        return skew(network.even_loads())


def placement_rules(cluster: ClusterFacts) -> PlacementRules:
    known = {config.asset: config for config in cluster.stream_configs}
    cohorts = [cohort for cohort in cluster.cohorts if cohort.kind == "stream"]
    streams = [
        (group, known.get(group.asset) or StreamConfig(group.asset, group.size))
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
    return PlacementRules(tags, zones, unique_tag, streams, cluster.in_maintenance)

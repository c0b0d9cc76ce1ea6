"""Where one cluster's streams are, as a model on which moves can be tried."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.placement import placement_rules
from nats_balance.model.snapshot import STORAGES, Asset, Group, Server, StreamConfig, Usage
from nats_balance.planner.nats_placement import Host


@dataclass(eq=False)
class Stream:
    group: Group
    config: StreamConfig
    members: frozenset[str]
    replicated_consumers: Counter[str] = field(default_factory=Counter)
    """By server."""
    single_consumers: Counter[str] = field(default_factory=Counter)
    consumers: int = 0

    @property
    def bytes(self) -> int:
        return self.group.bytes

    def raft_groups(self, server: str) -> int:
        return self.replicated_consumers[server] + (1 if self.config.replicas > 1 else 0)

    def temporary_raft_groups(self, server: str) -> int:
        """Count its R1 assets on that server, which are Raft groups at both ends while they move."""
        return self.single_consumers[server] + (0 if self.config.replicas > 1 else 1)


class Layout:
    def __init__(self, cluster: ClusterFacts) -> None:
        rules = placement_rules(cluster)
        self.zones = rules.fault_domains
        """By server. Empty where the cluster has too few zones for them to matter."""
        self.hosts = {server.name: host_of(server) for server in cluster.members}
        self.streams: dict[Asset, Stream] = {}
        self.members_that_are_not_ready = self.hosts.keys() - cluster.ready_names
        for group, config in sorted(rules.streams, key=lambda pair: pair[0].asset):
            self.streams[group.asset] = Stream(group, config, frozenset(group.members))
            for name in self.hosts.keys() & group.members:
                self.hosts[name].streams += 1
                self.hosts[name].replicated_streams += 1 if len(group.members) > 1 else 0
            self._count_what_is_on_its_way(group, config)
        consumers = defaultdict(list)
        for cohort in cluster.cohorts:
            if cohort.kind == "consumer":
                for group in cohort.groups:
                    consumers[group.asset.parent].append(cohort)
        for asset in consumers.keys() & self.streams.keys():
            stream = self.streams[asset]
            stream.consumers = len(consumers[asset])
            for cohort in consumers[asset]:
                (stream.replicated_consumers if cohort.replicated else stream.single_consumers).update(
                    cohort.members
                )

    def staying(self, stream: Stream, source: str) -> list[Host]:
        return [self.hosts[name] for name in stream.members if name != source and name in self.hosts]

    def move(self, stream: Stream, source: str, destination: str) -> None:
        """Move a replica in the model. The same call with the two servers exchanged takes it back."""
        storage, raft_groups = stream.config.storage, stream.raft_groups(source)
        for name, sign in ((source, -1), (destination, 1)):
            if host := self.hosts.get(name):
                host.used[storage] += sign * stream.bytes
                host.reserved[storage] += sign * stream.config.max_bytes
                host.ha_assets += sign * raft_groups
                host.streams += sign
                host.replicated_streams += sign if stream.config.replicas > 1 else 0
        stream.members = stream.members - {source} | {destination}
        for consumers in (stream.replicated_consumers, stream.single_consumers):
            consumers[destination] += consumers.pop(source, 0)

    def _count_what_is_on_its_way(self, group: Group, config: StreamConfig) -> None:
        if group.move:
            copied = {copy.server: copy.bytes for copy in group.copies}
            for name in self.hosts.keys() & group.move.arriving:
                self.hosts[name].used[config.storage] += max(0, group.bytes - copied.get(name, 0))


def host_of(server: Server) -> Host:
    usage = {storage: server.storage.get(storage, Usage(0, None)) for storage in STORAGES}
    return Host(
        name=server.name,
        tags=tuple(tag.lower() for tag in server.tags),
        api_level=server.api_level,
        used={storage: own.used for storage, own in usage.items()},
        reserved={storage: own.reserved for storage, own in usage.items()},
        limit={storage: own.limit or 0 for storage, own in usage.items()},
        ha_assets=server.ha_assets or 0,
        tags_may_be_stale=server.tags_may_be_stale,
    )

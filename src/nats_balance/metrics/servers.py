"""Families with a series for each server."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nats_balance.analysis.facts import Balance, ClusterFacts
from nats_balance.metrics.family import Family, MetricInputs, Sample
from nats_balance.model.snapshot import ASSET_KINDS, STORAGES, Server

CLUSTER = ("domain", "nats_cluster")
SERVER = (*CLUSTER, "server_name")
_CHOICES = {"kind": ASSET_KINDS, "storage": STORAGES}


def labels_of(server: Server) -> tuple[str | None, ...]:
    return server.domain or None, server.cluster, server.name


def _per_server(
    name: str, more: tuple[str, ...], help: str, samples: Callable[[Server], Iterable[Sample]]
) -> Family:
    def all_samples(inputs: MetricInputs) -> Iterator[Sample]:
        for server in inputs.assessment.snapshot.servers:
            yield from (((*labels_of(server), *labels), value) for labels, value in samples(server))

    return Family(name, SERVER + more, help, all_samples)


def _per_member(
    name: str, label: str, help: str, value: Callable[[ClusterFacts, Server, Any], float | None]
) -> Family:
    """A series for each ready member and each kind or storage."""

    def samples(inputs: MetricInputs) -> Iterator[Sample]:
        for cluster in inputs.assessment.clusters:
            for server in cluster.ready:
                yield from (
                    ((*labels_of(server), choice), value(cluster, server, choice))
                    for choice in _CHOICES[label]
                )

    return Family(name, (*SERVER, label), help, samples)


def _of_balance(
    name: str, label: str, help: str, value: Callable[[Balance, str, Any], float | None]
) -> Family:
    return _per_member(
        name,
        label,
        help,
        lambda cluster, server, choice: (
            value(balance, server.name, choice) if (balance := cluster.balance_of(server)) else None
        ),
    )


FAMILIES = (
    _per_server(
        "server_up",
        (),
        "1 if the server answered this poll; 0 for a member that did not, or that no target covers.",
        lambda server: [((), server.answered)],
    ),
    _per_server(
        "server_maintenance",
        (),
        "Always 1, for a server in the config's maintenance list.",
        lambda server: [((), server.maintenance or None)],
    ),
    _per_server(
        "server_info",
        ("version", "server_zone"),
        "Always 1, for a server that answered.",
        lambda server: [((server.version, server.zone), 1)] if server.answered else [],
    ),
    _per_server(
        "server_uptime_seconds", (), "Time since the server started.", lambda server: [((), server.uptime)]
    ),
    _per_member(
        "server_leaders",
        "kind",
        "Replicated groups that the server leads. R1 has no election and is left out.",
        lambda cluster, server, kind: cluster.led[server.name, kind],
    ),
    _of_balance(
        "server_leader_share_ratio",
        "kind",
        "The server's part of its cluster's leaders, 0 to 1.",
        lambda balance, server, kind: balance.leaders[kind].share(server),
    ),
    _of_balance(
        "server_leader_fair_share_ratio",
        "kind",
        "Its part in the most even spread of leaders that today's replica placement allows.",
        lambda balance, server, kind: balance.leaders[kind].fair_share(server),
    ),
    _per_member(
        "server_replicas",
        "kind",
        "Replicas that the server holds, R1 included.",
        lambda _, server, kind: server.replicas[kind],
    ),
    _of_balance(
        "server_replica_skew_ratio",
        "kind",
        "Its replicas over the cluster's mean.",
        lambda balance, server, kind: balance.replica_skew[kind][server],
    ),
    _per_member(
        "server_storage_bytes",
        "storage",
        "JetStream storage in use.",
        lambda _, server, storage: server.storage[storage].used,
    ),
    _per_member(
        "server_storage_limit_bytes",
        "storage",
        "JetStream storage capacity, as configured on the server.",
        lambda _, server, storage: server.storage[storage].limit,
    ),
    _of_balance(
        "server_storage_skew_ratio",
        "storage",
        "Its storage in use over the cluster's mean.",
        lambda balance, server, storage: balance.storage_skew[storage][server],
    ),
    _per_server(
        "server_top_stream_bytes",
        ("account", "stream"),
        "Size of each of the server's ten largest streams.",
        lambda server: [
            ((top.account, top.stream), top.bytes) for top in server.largest_streams if server.member
        ],
    ),
)

"""Families about what still fits, and about the streams that are moving."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator

from nats_balance.history.moves import bytes_left
from nats_balance.metrics.family import Family, MetricInputs, Sample
from nats_balance.metrics.servers import CLUSTER, SERVER, labels_of
from nats_balance.model.snapshot import Group, Quota, Server

_FULLEST = 20
_QUOTA = ("domain", "account", "storage", "tier")

Samples = Callable[[MetricInputs], Iterator[Sample]]


def _ready(inputs: MetricInputs) -> list[Server]:
    return [server for cluster in inputs.assessment.clusters for server in cluster.ready]


def _of_quotas(value: Callable[[Quota], int]) -> Samples:
    def samples(inputs: MetricInputs) -> Iterator[Sample]:
        for domain in inputs.assessment.snapshot.domains:
            for quota in heapq.nlargest(_FULLEST, domain.quotas, key=lambda each: each.used / each.limit):
                yield (domain.name or None, quota.account, quota.storage, quota.tier or None), value(quota)

    return samples


def _used_by_accounts(inputs: MetricInputs) -> Iterator[Sample]:
    yield from _of_quotas(lambda quota: quota.used)(inputs)
    for domain in inputs.assessment.snapshot.domains:
        limited = {(quota.account, quota.storage) for quota in domain.quotas}
        unlimited = [own for own in domain.account_storage if (own.account, own.storage) not in limited]
        sizes: Counter[str] = Counter()
        for own in unlimited:
            sizes[own.account] += own.used
        largest = {account for account, size in sizes.most_common(_FULLEST) if size}
        for own in unlimited:
            if own.account in largest:
                yield (domain.name or None, own.account, own.storage, None), own.used


def _of_moves(value: Callable[[list[Group]], int]) -> Samples:
    def samples(inputs: MetricInputs) -> Iterator[Sample]:
        for domain in inputs.assessment.domains:
            moving = domain.moving_streams
            for cluster in domain.clusters:
                if cluster.ready and cluster.clustered:
                    yield (domain.name or None, cluster.name), value(cluster.own(moving))

    return samples


FAMILIES = (
    Family(
        "server_storage_reserved_bytes",
        (*SERVER, "storage"),
        "JetStream storage that streams have reserved with max_bytes.",
        lambda inputs: (
            ((*labels_of(server), storage), usage.reserved)
            for server in _ready(inputs)
            for storage, usage in server.storage.items()
        ),
    ),
    Family(
        "server_ha_assets",
        SERVER,
        "Replicated streams and consumers that the server runs, whatever the filters.",
        lambda inputs: ((labels_of(server), server.ha_assets) for server in _ready(inputs)),
    ),
    Family(
        "server_ha_assets_limit",
        SERVER,
        "Its max_ha_assets, where that is set. Servers report it from 2.10.28.",
        lambda inputs: ((labels_of(server), server.max_ha_assets or None) for server in _ready(inputs)),
    ),
    Family(
        "account_storage_bytes",
        _QUOTA,
        (
            f"An account's storage in use, counting every replica; for a domain's {_FULLEST} fullest limits, "
            f"and its {_FULLEST} largest accounts that have none."
        ),
        _used_by_accounts,
    ),
    Family(
        "account_storage_limit_bytes",
        _QUOTA,
        "Its limit, where it has one. A tier's is multiplied by its replicas.",
        _of_quotas(lambda quota: quota.limit),
    ),
    Family("streams_moving", CLUSTER, "Streams that are moving between servers.", _of_moves(len)),
    Family(
        "move_remaining_bytes",
        CLUSTER,
        "What those moves have yet to copy.",
        _of_moves(lambda streams: sum(map(bytes_left, streams))),
    ),
)

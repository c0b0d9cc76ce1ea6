"""How many messages each server leads and stores, given each group's rate."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.config.checks import LoadImbalance
from nats_balance.model.snapshot import Asset, Kind, ServerName

BUSIEST_LISTED = 10


@dataclass(frozen=True)
class ServerLoad:
    led: dict[Kind, float]
    """R1 assets included."""
    stored: float
    busiest_streams: list[tuple[Asset, float]]


def server_loads(
    cluster: ClusterFacts, rates: Mapping[Asset, float], delivered: Mapping[ServerName, float]
) -> dict[str, ServerLoad]:
    """Of the members that are ready. `delivered` has the sums over the consumers that each leads."""
    led: dict[str | None, float] = defaultdict(float)
    stored: dict[str, float] = defaultdict(float)
    busiest: dict[str, list[tuple[float, Asset]]] = defaultdict(list)
    for cohort in (own for own in cluster.cohorts if own.kind == "stream"):
        active = [(rate, group.asset) for group in cohort.groups if (rate := rates.get(group.asset))]
        total, first = sum(rate for rate, _ in active), heapq.nlargest(BUSIEST_LISTED, active)
        led[cohort.leader] += total
        for name in cohort.members:
            stored[name] += total
            busiest[name] += first
    return {
        name: ServerLoad(
            {"stream": led[name], "consumer": delivered.get(ServerName(cluster.domain, name), 0.0)},
            stored[name],
            [(asset, rate) for rate, asset in heapq.nlargest(BUSIEST_LISTED, busiest[name])],
        )
        for name in cluster.ready_names
    }


def led_rates(
    cluster: ClusterFacts, rates: Mapping[Asset, float], leaders: Mapping[Asset, str] | None = None
) -> dict[str, float]:
    """Writes and deliveries together, since leading either costs about as much. `leaders` are planned."""
    totals = dict.fromkeys((server.name for server in cluster.members), 0.0)
    for cohort in cluster.cohorts:
        for group in cohort.groups:
            if rate := rates.get(group.asset):
                leader = leaders.get(group.asset, cohort.leader) if leaders else cohort.leader
                if leader in totals:
                    totals[leader] += rate
    return totals


def hottest_group(
    cluster: ClusterFacts, rates: Mapping[Asset, float], leader: str = ""
) -> tuple[float, Asset]:
    """Of the whole cluster, or of those that one server leads. There must be one."""
    cohorts = (cohort for cohort in cluster.cohorts if leader in ("", cohort.leader))
    return max((rates.get(group.asset, 0), group.asset) for cohort in cohorts for group in cohort.groups)


def too_busy(loads: Mapping[str, float], settings: LoadImbalance) -> list[str]:
    mean = sum(loads.values()) / len(loads)
    return [name for name, load in loads.items() if load > settings.high * mean and load >= settings.min_rate]


def cuts_by_rank(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    """The part by which each server's load falls, if the k-th busiest is compared with the k-th busiest.

    So passing a load on to another server cuts nothing.
    """
    ranked = sorted(before, key=lambda name: (-before[name], name))
    later = sorted(after.values(), reverse=True)
    return {
        name: 1 - load / before[name] if before[name] else 0 for name, load in zip(ranked, later, strict=True)
    }

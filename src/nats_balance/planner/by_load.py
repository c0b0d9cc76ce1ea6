"""Leaders by message rate: hot groups are placed by their rates, and idle ones then even out the counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.hot_groups import hot_groups, spreader_of
from nats_balance.analysis.leader_choice import Start, choose_leaders
from nats_balance.analysis.load import cuts_by_rank, led_rates, too_busy
from nats_balance.analysis.spreading import Spreader
from nats_balance.config.checks import LoadImbalance
from nats_balance.model.snapshot import Asset

_PRICE_OF_EVEN_COUNTS, _PRICE_AT_THE_FLOOR = 0.03, 0.2
"""The busiest server may lead this part more, or that part of the floor, if the counts are then even too."""
_STANDARD_DEVIATIONS = 3.5
_LEAST_GAIN = 1.7
"""In that price, so that rates which wander cannot undo what it has bought."""
_ROUNDING = 1e-6
_WARM = 2
"""While it holds still, groups this much cooler count as hot, so that none wanders across the line."""

Leaders = dict[Asset, str]
Outcome = Literal["quiet", "near the best", "spread", "spread with uneven counts"]


@dataclass(frozen=True)
class LoadPlan:
    leaders: Leaders
    best: float
    """The busiest server's load in the best arrangement found."""
    outcome: Outcome


def plan_by_load(cluster: ClusterFacts, drained: Collection[str], rates: Mapping[Asset, float]) -> LoadPlan:
    settings = cluster.settings.load_imbalance
    held = choose_leaders(cluster, drained, Start(pinned=hot_groups(cluster, rates, _WARM)))
    hot = hot_groups(cluster, rates)
    spreader = spreader_of(cluster, rates, hot, held, drained)
    before, starts = dict(spreader.loads), {item.asset: item.server for item in spreader.items}
    spreader.spread()
    busiest, best = max(before.values(), default=0), max(spreader.loads.values(), default=0)
    if not busiest or busiest < settings.min_rate:
        # Well under the floor it is the plain plan. Near it, that could undo the last run's work.
        is_quiet = busiest <= settings.min_rate / _WARM
        return LoadPlan(choose_leaders(cluster, drained) if is_quiet else held, best, "quiet")
    if not _is_worth_it(spreader, before, starts, settings):
        return LoadPlan(held, best, "near the best")
    free = choose_leaders(cluster, drained, Start(_places(spreader), hot))

    def busiest_with(leaders: Leaders) -> float:
        return max(map(led_rates(cluster, rates, leaders).__getitem__, before))

    lightest = busiest_with(free)
    allowed = lightest + min(_price(lightest, settings), (busiest - lightest) / 2)
    for even in _with_even_counts(cluster, drained, rates, free, _price(lightest, settings)):
        if (load := busiest_with(even)) <= allowed:
            return LoadPlan(even, min(best, lightest, load), "spread")
    return LoadPlan(free, min(best, lightest), "spread with uneven counts")


def _price(load: float, settings: LoadImbalance) -> float:
    return max(_PRICE_OF_EVEN_COUNTS * load, _PRICE_AT_THE_FLOOR * settings.min_rate)


def _places(spreader: Spreader) -> Leaders:
    return {item.asset: item.server for item in spreader.items}


def _is_worth_it(
    spreader: Spreader, before: Mapping[str, float], starts: Leaders, settings: LoadImbalance
) -> bool:
    """Whether the check would warn, or the gain is more than chance could give an even cluster."""
    cuts = cuts_by_rank(before, spreader.loads)
    if any(cuts[name] >= settings.min_gain for name in too_busy(before, settings)):
        return True
    busiest = max(before, key=lambda name: (before[name], name))
    best = max(spreader.loads.values())
    if before[busiest] - best <= _LEAST_GAIN * _price(best, settings):
        return False
    # A group that counts on both sides of a comparison cannot change it, however its rate wanders.
    old: dict[str, float] = defaultdict(float)
    new: dict[str, float] = defaultdict(float)
    shared: dict[tuple[str, str], float] = defaultdict(float)
    for item in spreader.items:
        old[starts[item.asset]] += item.rate**2
        new[item.server] += item.rate**2
        shared[starts[item.asset], item.server] += item.rate**2

    def is_surely_no_busier(name: str, than: str) -> bool:
        squares = max(0, old[than] + new[name] - 2 * shared[than, name])
        noise = _STANDARD_DEVIATIONS * settings.wander * math.sqrt(squares / 3)
        return before[than] - spreader.loads[name] >= noise - _ROUNDING * before[than]

    return all(is_surely_no_busier(name, busiest) or is_surely_no_busier(name, name) for name in before)


def _with_even_counts(
    cluster: ClusterFacts,
    drained: Collection[str],
    rates: Mapping[Asset, float],
    free: Leaders,
    negligible_rate: float,
) -> Iterator[Leaders]:
    """Arrangements near `free` that a plain plan leaves alone, first those with fewer step-downs."""
    hottest = {asset: server for asset, server in free.items() if rates.get(asset, 0) > negligible_rate}
    yield choose_leaders(cluster, drained, Start(choose_leaders(cluster, drained, Start(hottest, hottest))))
    even = choose_leaders(cluster, drained, Start(free))
    yield even
    spreader = spreader_of(cluster, rates, even.keys(), even, drained)
    spreader.spread_keeping(Counter((server, asset.kind) for asset, server in even.items()))
    yield choose_leaders(cluster, drained, Start(even | _places(spreader)))

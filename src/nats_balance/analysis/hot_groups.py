"""Which of a cluster's groups are worth placing by their rates, and where step-downs could put them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from nats_balance.analysis.colocation import is_judged, most_shared
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.leaders import possible_leaders
from nats_balance.analysis.load import led_rates
from nats_balance.analysis.spreading import Item, Spreader
from nats_balance.model.snapshot import Asset

_IDLE = 0.05
"""Of the mean group's rate. So a server's idle groups carry about this much of its load, at most."""


def hot_groups(cluster: ClusterFacts, rates: Mapping[Asset, float], leniency: float = 1) -> set[Asset]:
    """With the streams of hot consumers, whose leaders decide where those may be."""
    own = {
        group.asset: rates.get(group.asset, 0) for cohort in cluster.replicated() for group in cohort.groups
    }
    least = _IDLE * sum(own.values()) / max(1, len(own)) / leniency
    hot = {asset for asset, rate in own.items() if rate > least}
    return hot | ({asset.parent for asset in hot if asset.consumer} & own.keys())


def spreader_of(
    cluster: ClusterFacts,
    rates: Mapping[Asset, float],
    movable: Collection[Asset],
    leaders: Mapping[Asset, str],
    drained: Collection[str] = (),
) -> Spreader:
    """It starts from `leaders`, where they differ from the real ones."""
    open_servers = {server.name for server in cluster.balanced}.difference(drained)
    fixed = {name: load for name, load in led_rates(cluster, rates, leaders).items() if name in open_servers}
    items: dict[Asset, Item] = {}
    consumers: Counter[tuple[str, str]] = Counter()
    for cohort in cluster.replicated():
        possible = possible_leaders(cohort, open_servers)
        for group in cohort.groups:
            asset, server = group.asset, leaders.get(group.asset, cohort.leader)
            if asset.consumer:
                consumers[asset.account, asset.stream] += 1
            if asset in movable and server in possible and cohort.leader:
                rate = rates.get(asset, 0)
                items[asset] = Item(asset, cohort.kind, rate, possible, server, cohort.leader)
                fixed[server] -= rate
    families: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for asset, item in items.items():
        if asset.consumer:
            families[asset.account, asset.stream].append(item)
    settings = cluster.settings.leader_colocation

    def keeps_colocation_clear(item: Item) -> bool:
        key, stream = (item.asset.account, item.asset.stream), items.get(item.asset.parent)
        if stream is None or stream.server != item.server or not settings.enabled:
            return True
        if not is_judged(stream.asset, consumers[key], settings):
            return True
        return sum(own.server == stream.server for own in families[key]) <= most_shared(
            consumers[key], settings
        )

    return Spreader(list(items.values()), fixed, keeps_colocation_clear)

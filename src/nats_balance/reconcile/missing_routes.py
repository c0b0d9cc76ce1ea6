"""Finds the members that are up, and have no route or gateway to each other."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product

from nats_balance.model.snapshot import Asset, Cut
from nats_balance.reconcile.inspection import ClusterCondition, Inspection
from nats_balance.reconcile.server_view import ServerView


class LinkMissing(ClusterCondition, frozen=True, kw_only=True):
    other: str


def find_cuts(inspection: Inspection) -> tuple[Cut, ...]:
    """Return the pairs of members without a connection, unless that has only just begun."""
    clusters: dict[str, list[ServerView]] = defaultdict(list)
    for view in inspection.views.values():
        if view.server.cluster:
            clusters[view.server.cluster].append(view)
    suspects = [pair for views in clusters.values() for pair in _without_route(views)]
    for here, there in combinations(clusters.values(), 2):
        suspects += _without_gateway(here, there)
    cuts = []
    for one, other in suspects:
        first, second = sorted((one.server.name, other.server.name))
        inspection.read_again |= {first, second}
        same_cluster = one.server.cluster == other.server.cluster
        previously_ok = inspection.was_read("routez" if same_cluster else "gatewayz", first, second)
        condition = LinkMissing(Asset(inspection.domain), first, other=second)
        stage = inspection.observe(condition, previously_ok=previously_ok)
        if stage != "transient":
            cuts.append(Cut(first, second, "route" if same_cluster else "gateway", stage == "confirmed"))
    return tuple(cuts)


def _without_route(cluster: list[ServerView]) -> Iterator[tuple[ServerView, ServerView]]:
    routed = [view for view in cluster if view.has_route_port]

    def lacks(view: ServerView, other: ServerView) -> bool:
        if view.routes is not None:
            return view.routes.isdisjoint((other.server.id, other.server.name))
        # Without /routez there is only a count, so every two servers that are short may be the pair.
        connected = view.server.connected_servers
        return connected is not None and connected < len(routed) - 1

    return ((one, other) for one, other in combinations(routed, 2) if lacks(one, other) and lacks(other, one))


def _without_gateway(
    here: list[ServerView], there: list[ServerView]
) -> Iterator[tuple[ServerView, ServerView]]:
    """Yield the pairs without a gateway. Each side has a connection of its own, so one lack is enough."""

    def lacks(view: ServerView, other: ServerView) -> bool:
        return other.has_gateway and view.gateways is not None and other.server.cluster not in view.gateways

    return ((one, other) for one, other in product(here, there) if lacks(one, other) or lacks(other, one))

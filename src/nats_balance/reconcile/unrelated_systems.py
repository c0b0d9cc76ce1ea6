"""Tells unrelated systems from one system in which two servers share a name."""

from collections import Counter
from collections.abc import Sequence

from nats_balance.common.text import listing
from nats_balance.reconcile.server_view import ServerView


def without_duplicate_names(views: list[ServerView]) -> tuple[list[ServerView], tuple[str, ...]]:
    """Keep only the oldest server of each name in one system. Also returns the names that were shared."""
    enabled = [view for view in views if view.server.state != "disabled"]
    times = Counter(view.server.name for view in enabled)
    shared = tuple(sorted(name for name in times if times[name] > 1))
    if not shared or not _are_one_system(enabled, shared):
        return views, ()
    oldest = {view.server.name: view for view in sorted(enabled, key=lambda view: view.server.uptime or 0)}
    return [view for view in views if oldest.get(view.server.name, view) is view], shared


def _are_one_system(views: list[ServerView], shared: tuple[str, ...]) -> bool:
    if not all(view.clustered for view in views):
        return False
    duplicates = [view for view in views if view.server.name in shared]
    others = [view for view in views if view.server.name not in shared]
    # A route names a server by its id, so one server with routes to both namesakes settles it.
    for name in shared:
        ids = {view.server.id for view in duplicates if view.server.name == name}
        if any(view.routes and ids <= view.routes for view in views):
            return True
    # Two installations of one chart share every name, and have a meta leader each.
    linked = len({view.server.cluster for view in duplicates}) == 1 or all(
        view.has_gateway for view in duplicates
    )
    leaders = {view.meta.leader for view in views if view.meta and view.meta.leader}
    return linked and len(shared) == 1 and len(leaders) <= 1 and bool(others)


def why_unrelated(views: Sequence[ServerView]) -> str:
    """Say why these servers, which share a domain, cannot be one system."""
    remedy = "Run one exporter for each system, or give each system its own JetStream domain."
    twins = [name for name, times in Counter(view.server.name for view in views).items() if times > 1]
    if twins:
        return (
            "The targets reach unrelated systems: different servers are "
            f"both named {listing(twins)}. {remedy}"
        )
    for view in views:
        circle = set(view.meta.members) if view.meta and view.meta.reported_by_leader else set()
        for other in views:
            if other is view:
                continue
            apart = bool(
                circle and other.meta and other.meta.leader and circle.isdisjoint(other.meta.members)
            )
            if apart or not view.clustered:
                return (
                    f"The targets reach unrelated systems: {view.server.name} and "
                    f"{other.server.name} share no meta group. {remedy}"
                )
    return ""

"""Whether cancelling a move is harmless. The server puts the old members back, whatever they still hold."""

from collections.abc import Sequence

from nats_balance.common.text import listing
from nats_balance.model.snapshot import Group
from nats_balance.reader.cluster_state import ClusterState

_KEEPS_PLACEMENT = (2, 15)


def why_not_cancel(before: Sequence[Group], cluster: ClusterState) -> str:
    """Say what a cancellation would harm, if anything.

    `before` is the stream and its consumers, as they were when the move was asked for.
    """
    asset = before[0].asset.parent
    domain, now = cluster.domain_of(asset), {group.asset: group for group in cluster.family(asset)}
    if domain is None or not (domain.meta and domain.meta.leader):
        return "the meta group has no leader"
    for old in sorted(before, key=lambda group: group.asset):
        if down := [name for name in old.members if not cluster.is_ready(asset, name)]:
            return f"there is no data from {listing(down)}, which held {old.asset}"
        if old.asset not in now:
            return f"{old.asset} is no longer on {listing(old.members)}"
        if dropped := sorted(set(old.members) - set(now[old.asset].members)):
            return f"{listing(dropped)} has dropped its copy of {old.asset}"
        # The new server may have led it, and taken writes that the old one has not applied. And on 2.10 an
        # R1 stream that is handed back to a follower looks healthy, and takes no writes.
        if not now[old.asset].reported_by_leader or now[old.asset].leader not in old.members:
            return f"{old.asset} is no longer led by one of its old servers"
    if now.keys() - {group.asset for group in before}:
        return "a consumer was added to it after the move began"
    if all(server.release >= _KEEPS_PLACEMENT for server in domain.members.values() if server.answered):
        return ""
    config = next((config for config in cluster.snapshot.stream_configs if config.asset == asset), None)
    if config is None:
        return "its configuration could not be read"
    members = next(group.members for group in before if group.asset == asset)
    for name in members:
        own = {tag.lower() for tag in domain.members[name].tags}
        if any(tag.startswith("!") or tag.lower() not in own for tag in config.tags):
            return "before 2.15 that would erase its placement"
    return ""

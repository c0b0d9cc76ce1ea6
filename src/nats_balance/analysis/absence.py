"""What the servers that answer show about those that do not."""

from collections import Counter
from collections.abc import Iterable

from nats_balance.analysis.facts import DomainFacts
from nats_balance.common.text import listing
from nats_balance.model.snapshot import quorum


def is_down(name: str, domain: DomainFacts) -> bool:
    """Whether the other servers miss it too, so that no further target could reach it."""
    if name in domain.members and domain.members[name].answered:
        return False
    if domain.meta and domain.meta.healthy is not None:
        return not domain.may_be_well(name)
    return every_connected_server_answers(domain)


def has_lost_quorum(domain: DomainFacts) -> bool:
    """Whether the meta group has no leader, and too few members are connected to elect one."""
    meta = domain.meta
    if meta is None or meta.leader or domain.expects_strangers or domain.outsiders:
        return False
    answering = sum(server.answered for server in domain.members.values())
    return answering < quorum(meta.size) and every_connected_server_answers(domain)


def may_be_out_of_reach(names: Iterable[str], domain: DomainFacts) -> list[str]:
    """Return those that do not answer us, if any of them may be running all the same."""
    unreached = [name for name in names if name in domain.members and not domain.members[name].answered]
    is_leader_unasked = bool(domain.meta and domain.meta.leader and domain.meta.healthy is None)
    return unreached if is_leader_unasked or any(map(domain.may_be_well, unreached)) else []


def every_connected_server_answers(domain: DomainFacts) -> bool:
    """Whether no route or gateway leads from the servers that answer to one that does not."""
    answering = [server for server in (*domain.members.values(), *domain.outsiders) if server.answered]
    ready = [server for server in answering if server.state == "ready"]
    by_cluster = Counter(server.cluster for server in answering)
    return bool(ready) and all(
        server.connected_servers is not None
        and server.connected_servers < by_cluster[server.cluster]
        and server.gateways is not None
        and all(cluster in by_cluster for cluster, connected in server.gateways.items() if connected)
        for server in ready
    )


def what_is_gone(domain: DomainFacts) -> str:
    """Name the clusters and zones of which every server is down, in sentences. Empty if there are none."""
    members = domain.members.values()
    up = [server for server in members if not is_down(server.name, domain)]
    gateways = [server.gateways or {} for server in members]
    clusters = {server.cluster for server in members} | {name for own in gateways for name in own}
    clusters -= {"", *(server.cluster for server in up)}
    clusters -= {name for own in gateways for name, connected in own.items() if connected}
    zones = {server.zone for server in members} - {"", *(server.zone for server in up)}
    if not domain.answering or (len(up) == len(members) and not domain.unnamed):
        return ""
    if not all(server.zone for server in up):
        zones = set()
    return " ".join(
        f"All of {listing(f'{what} {name}' for name in sorted(names))} is down or cut off."
        for what, names in (("cluster", clusters), ("zone", zones))
        if names
    )

"""Advice: the replica balancer's first moves for each server with a finding, until that finding ends."""

import statistics
from collections.abc import Callable, Set
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.checks.model import Finding
from nats_balance.config.checks import Checks
from nats_balance.model.snapshot import Snapshot, Storage
from nats_balance.planner.detours import without_detours
from nats_balance.planner.holds import Holds
from nats_balance.planner.nats_placement import Host
from nats_balance.planner.replica_balancer import ReplicaBalancer, is_skewed
from nats_balance.planner.safe_moves import SafeMoves, StreamMove

MOST_MOVES = 50


@dataclass
class Advice:
    moves: list[StreamMove] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Goal:
    """The end of one finding."""

    what: str
    is_open: Callable[[], bool]
    step: Callable[[], bool]
    sources: Set[str]
    destinations: Set[str]
    obstacle: str
    """Why no step helps, although placement allows some."""
    has_moved: bool = False


def advise(
    snapshot: Snapshot, domain: DomainFacts, cluster: ClusterFacts, findings: list[Finding], drained: set[str]
) -> Advice:
    """Return the moves that would end the cluster's findings about storage and replicas, or why none can."""
    safe_moves = SafeMoves(domain, cluster, drained, Holds(snapshot, domain))
    hosts = {server.name: safe_moves.layout.hosts[server.name] for server in cluster.balanced}
    for server in cluster.balanced:
        # As the check counts them, with any whose configuration could not be read.
        hosts[server.name].streams = server.replicas["stream"]
    balancer = ReplicaBalancer(safe_moves, hosts, may_move=lambda _: True)
    findings = sorted(findings, key=lambda f: (f.storage is None, -f.weight, f.server_name))
    goals = {
        index: _goal_for(
            finding, safe_moves.layout.hosts[finding.server_name or ""], balancer, cluster.settings
        )
        for index, finding in enumerate(findings)
        if not finding.forced
    }
    # In rounds, because a move for one server can change which server NATS picks next.
    while sum(_advance(goal, balancer) for goal in goals.values()):
        pass
    notes = []
    for index, finding in enumerate(findings):
        if finding.forced:
            notes.append(f"No move helps: {finding.message}")
        elif goals[index].is_open():
            notes.append(_why_open(goals[index], len(balancer.moves), safe_moves))
    return Advice(without_detours(balancer.moves, safe_moves), list(dict.fromkeys(notes)))


def _goal_for(finding: Finding, host: Host, balancer: ReplicaBalancer, settings: Checks) -> _Goal:
    if finding.storage:
        return _less_storage(host, "memory" if finding.storage == "memory" else "file", balancer, settings)
    return _even_count(host, balancer, settings)


def _less_storage(host: Host, storage: Storage, balancer: ReplicaBalancer, settings: Checks) -> _Goal:
    def is_too_full() -> bool:
        is_near_limit = host.fill(storage) >= settings.storage_pressure.warning
        return is_near_limit or is_skewed(host, balancer.hosts.values(), storage, settings.storage_skew)

    return _Goal(
        f"{host.name}'s {storage} storage",
        is_too_full,
        lambda: balancer.step_for_storage(storage, 0, source=host),
        {host.name},
        balancer.hosts.keys(),
        "its streams are too large for the free space elsewhere, or would only shift the skew",
    )


def _even_count(host: Host, balancer: ReplicaBalancer, settings: Checks) -> _Goal:
    band, everyone = settings.replica_imbalance, balancer.hosts.keys()
    mean = statistics.fmean(other.streams for other in balancer.hosts.values())
    sources, destinations = ({host.name}, everyone) if host.streams > mean else (everyone, {host.name})
    return _Goal(
        f"{host.name}'s replica count",
        lambda: not band.low <= host.streams / mean <= band.high,
        lambda: balancer.move_for_counts(sources, destinations),
        sources,
        destinations,
        "the servers that it may trade with hold about as many, or would get too full",
    )


def _advance(goal: _Goal, balancer: ReplicaBalancer) -> int:
    """Take steps towards the goal while any helps, and return the number of moves."""
    first = made = len(balancer.moves)
    while made < MOST_MOVES and goal.is_open() and goal.step():
        goal.has_moved = True
        # The server refuses a second move of a stream while one is under way.
        balancer.pin({move.group.asset for move in balancer.moves[made:]})
        made = len(balancer.moves)
    return made - first


def _why_open(goal: _Goal, moves: int, safe_moves: SafeMoves) -> str:
    if moves >= MOST_MOVES:
        return f"Only the first {moves} moves are listed; plan again after them."
    placement_allows_some = any(
        safe_moves.allowed_by_placement(stream, source) & goal.destinations
        for stream in safe_moves.layout.streams.values()
        for source in stream.members & goal.sources
    )
    hosts = safe_moves.open_hosts.values()
    if not placement_allows_some:
        why = "tags, zones or the number of servers allow none"
    elif len({host.tags for host in hosts}) < len(hosts):
        why = f"{goal.obstacle}. Or NATS would pick other servers: a tag of its own on each lets a plan steer"
    else:
        why = goal.obstacle
    return f"No {'further ' if goal.has_moved else ''}move helps {goal.what}: {why}."

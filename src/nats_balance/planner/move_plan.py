"""A plan that moves data: it empties servers, evens them out, or both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.lookup import UnanswerableError, find_server
from nats_balance.analysis.outage import groups_in
from nats_balance.analysis.what_if import gaps_in
from nats_balance.common.shell import runbook
from nats_balance.common.text import count, listing, per_second
from nats_balance.config.schema import Filters
from nats_balance.model.snapshot import STORAGES, Asset, Group, Server, ServerName, Snapshot, Storage
from nats_balance.planner.detours import without_detours
from nats_balance.planner.evacuation import Evacuation, evacuate, replicas_on
from nats_balance.planner.holds import Hold, Holds, hold_on_every_move
from nats_balance.planner.hot_replicas import HotReplicas
from nats_balance.planner.nats_placement import NO_PLACEMENT, Host
from nats_balance.planner.replica_balancer import even_out, is_skewed
from nats_balance.planner.safe_moves import SafeMoves, StreamMove

_OLDEST = (2, 10, 11)
"""Older servers rank the destinations otherwise, and show too little to tell when a move is done."""
_MOST_EXPLAINED = 20


@dataclass(frozen=True)
class MoveGoal:
    emptied: frozenset[ServerName] = frozenset()
    even: bool = False
    may_move: Callable[[Asset], bool] = lambda _: True
    """Which streams may move for balance. An evacuation moves everything."""
    rates: Mapping[Asset, float] | None = None
    """With them, balancing also spreads the replicas of hot streams."""
    skips: Callable[[Group], bool] = lambda _: False
    """These streams stay where they are, even on a server that is emptied."""

    def emptied_in(self, domain: str) -> set[str]:
        return {server.name for server in self.emptied if server.domain == domain}

    def requires(self, move: StreamMove) -> bool:
        return ServerName(move.group.asset.domain, move.source) in self.emptied


def move_goal(
    domains: Sequence[DomainFacts],
    evacuate: Sequence[str],
    even: bool,
    filters: Filters,
    rates: Mapping[Asset, float] | None,
) -> MoveGoal:
    """Build the goal from unfiltered domains, since every stream takes room. Filters limit what may move."""
    return MoveGoal(
        emptied=frozenset(find_server(domains, name).full_name for name in evacuate),
        even=even,
        may_move=lambda asset: filters.admits(asset.account, asset.stream),
        rates=rates,
    )


@dataclass(frozen=True)
class Holding:
    streams: int
    used: dict[Storage, int]


@dataclass(frozen=True)
class Shift:
    server: Server
    before: Holding
    after: Holding


@dataclass(frozen=True)
class HeldCopy:
    """A copy on a server that is emptied, which cannot leave until the operator acts."""

    group: Group
    source: str
    hold: Hold


@dataclass
class MovePlan:
    moves: list[StreamMove] = field(default_factory=list)
    held: list[HeldCopy] = field(default_factory=list)
    shifts: list[Shift] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(move.group.bytes for move in self.moves)

    def refusal(self) -> UnanswerableError:
        """Say that the copies that are held back keep their servers from being emptied."""
        lines = [f"{copy.group.asset} cannot leave {copy.source}: {copy.hold}." for copy in self.held]
        servers = listing(sorted({copy.source for copy in self.held}))
        return UnanswerableError(f"{servers} cannot be emptied yet:", lines[:_MOST_EXPLAINED])


def plan_moves(
    snapshot: Snapshot,
    domains: Sequence[DomainFacts],
    goal: MoveGoal,
    unchanged_for: Mapping[Asset, float] | None = None,
) -> MovePlan:
    """Plan the moves that reach the goal, in a system that is healthy. `unchanged_for` is as for Holds."""
    if reason := _why_not(snapshot, domains, goal):
        raise UnanswerableError(f"refusing to move streams: {reason}")
    plan = MovePlan()
    for domain in domains:
        holds = Holds(snapshot, domain, unchanged_for)
        for cluster in domain.clusters:
            emptied = goal.emptied_in(domain.name) & cluster.ready_names
            if cluster.clustered and (emptied or goal.even):
                _add_cluster(plan, domain, cluster, emptied, goal, holds)
    return plan


def placement_tag_reminder(server: Server) -> str:
    """Advise the tag that keeps new streams off a server. Empty where it has the tag."""
    if NO_PLACEMENT in map(str.lower, server.tags):
        return ""
    return (
        f"NATS will put new streams on {server.name} first, once it is empty. To keep them off, add "
        f"{NO_PLACEMENT} to its server_tags and reload it."
    )


def _why_not(snapshot: Snapshot, domains: Sequence[DomainFacts], goal: MoveGoal) -> str:
    if gaps := gaps_in(snapshot):
        return gaps[0]
    configured = {config.asset for config in snapshot.stream_configs}
    for domain in domains:
        emptied = goal.emptied_in(domain.name)
        if emptied and not domain.record.clustered:
            return f"{listing(emptied)} has no cluster to move them to"
        has_work = domain.record.clustered and (emptied or goal.even)
        if has_work and (reason := _why_not_in(domain, emptied, configured)):
            return reason
    return ""


def _why_not_in(domain: DomainFacts, emptied: set[str], configured: set[Asset]) -> str:
    if old := [name for name, server in domain.members.items() if server.release < _OLDEST]:
        return f"that needs NATS 2.10.11 or later, and {listing(old)} must be upgraded first"
    if hold := hold_on_every_move(domain):
        return f"{hold.reason}. Run this again when {hold.until}"
    if stopped := [symptom for symptom in domain.record.symptoms if symptom.kind == "not_running"]:
        return f"{stopped[0].server} does not run {stopped[0].asset}. See `nats-balance check`"
    streams = {group.asset: group for group in groups_in(c for c in domain.cohorts if c.kind == "stream")}
    if unread := sorted(streams.keys() - configured):
        return f"the configuration of {listing(unread)} could not be read; try again"
    for consumer in groups_in(c for c in domain.cohorts if c.kind == "consumer" and emptied & set(c.members)):
        stream = streams.get(consumer.asset.parent)
        if strays := emptied.intersection(consumer.members).difference(stream.members if stream else ()):
            return f"no move takes {consumer.asset} along: it is on {min(strays)} without its stream"
    return ""


def _add_cluster(
    plan: MovePlan,
    domain: DomainFacts,
    cluster: ClusterFacts,
    emptied: set[str],
    goal: MoveGoal,
    holds: Holds,
) -> None:
    safe_moves = SafeMoves(domain, cluster, emptied, holds)
    hosts = safe_moves.layout.hosts
    before = {name: _holding(host) for name, host in hosts.items()}

    def may_move(asset: Asset) -> bool:
        return goal.may_move(asset) and not goal.skips(safe_moves.layout.streams[asset].group)

    moves = _evacuate(plan, safe_moves, emptied, goal)
    if goal.even and goal.rates is not None:
        moves += _even_out_by_load(plan, cluster, safe_moves, may_move, goal.rates)
    elif goal.even:
        moves += even_out(safe_moves, may_move)
    moves = without_detours(moves, safe_moves)
    plan.moves += moves
    plan.shifts += [
        Shift(server, before[server.name], _holding(hosts[server.name])) for server in cluster.members
    ]
    if crowded := [move.group.asset for move in moves if move.crowds_a_zone]:
        plan.notes.append(
            f"For want of another place, {listing(crowded)} will have two replicas in one zone."
        )
    if moves and any(server.max_ha_assets is None for server in cluster.members):
        plan.notes.append(
            "Before 2.10.28 a server does not report max_ha_assets, so the plan assumes no such limit."
        )
    counts = [host.streams for host in safe_moves.open_hosts.values()]
    if goal.even and counts and max(counts) - min(counts) > 1:
        plan.notes.append(
            f"Servers in {cluster.name} will still hold from {min(counts):,} to {max(counts):,} streams. "
            "Tags, zones or limits allow no better, or the server would pick other destinations: "
            "a tag of its own on each server lets the plan steer."
        )
        plan.notes += _held_streams(safe_moves)
    if goal.even:
        plan.notes += _about_skew_that_stays(cluster, list(safe_moves.open_hosts.values()))
    plan.notes += filter(None, (placement_tag_reminder(domain.members[name]) for name in sorted(emptied)))


def _about_skew_that_stays(cluster: ClusterFacts, hosts: list[Host]) -> list[str]:
    settings = cluster.settings.storage_skew
    skewed = [
        own.name for own in hosts if any(is_skewed(own, hosts, storage, settings) for storage in STORAGES)
    ]
    note = (
        f"{listing(skewed)} will still store far more than the others. The streams are too large to even "
        "that out, or a move would make the numbers of streams uneven, which the plan puts first. "
        f"To move one stream all the same, see {runbook('guide_move_one_stream')}."
    )
    return [note] if skewed else []


def _evacuate(plan: MovePlan, safe_moves: SafeMoves, emptied: set[str], goal: MoveGoal) -> list[StreamMove]:
    replicas = []
    for stream, source in replicas_on(safe_moves.layout, emptied):
        if hold := safe_moves.lasting_hold(stream, source):
            plan.held.append(HeldCopy(stream.group, source, hold))
        elif not goal.skips(stream.group):
            replicas.append((stream, source))
    evacuation = evacuate(safe_moves.layout, replicas, safe_moves.moves)
    if evacuation.unplaced:
        raise UnanswerableError(
            f"refusing to empty {listing(sorted(emptied))}:", _why_unplaced(evacuation, safe_moves)
        )
    return evacuation.moves


def _held_streams(safe_moves: SafeMoves) -> list[str]:
    lines = {
        asset: f"{asset} cannot move: {hold}."
        for asset, stream in safe_moves.layout.streams.items()
        for name in sorted(stream.members)
        if (hold := safe_moves.lasting_hold(stream, name))
    }
    return list(lines.values())[:_MOST_EXPLAINED]


def _even_out_by_load(
    plan: MovePlan,
    cluster: ClusterFacts,
    safe_moves: SafeMoves,
    may_move: Callable[[Asset], bool],
    rates: Mapping[Asset, float],
) -> list[StreamMove]:
    replicas = HotReplicas(cluster, safe_moves, rates)
    before = max(replicas.loads().values())
    moves = replicas.spread(may_move)
    moves += even_out(safe_moves, lambda asset: may_move(asset) and asset not in replicas.hot)
    plan.notes.append(
        f"The busiest server in {cluster.name} holds replicas that handle {per_second(before)}, "
        f"and will hold {per_second(max(replicas.loads().values()))}."
    )
    return moves


def _holding(host: Host) -> Holding:
    return Holding(host.streams, dict(host.used))


def _why_unplaced(evacuation: Evacuation, safe_moves: SafeMoves) -> list[str]:
    unplaced = evacuation.unplaced
    lines = [
        f"{stream.group.asset} cannot leave {source}: {safe_moves.why_no_move(stream, source)}."
        for stream, source in unplaced[:_MOST_EXPLAINED]
    ]
    if rest := unplaced[_MOST_EXPLAINED:]:
        lines.append(f"Nor can {listing((stream.group.asset for stream, _ in rest), 200)}.")
    if evacuation.moves:
        lines.append(f"That is after the {count(len(evacuation.moves), 'move')} for which there is room.")
    if not evacuation.is_certain:
        lines.append("There are too many arrangements to try them all, so a tighter one may exist.")
    return lines

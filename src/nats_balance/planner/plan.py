"""A plan for the whole system: leader moves, and advice on replicas."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.outage import count_groups, groups_in
from nats_balance.checks import replica_imbalance, storage_pressure, storage_skew
from nats_balance.checks.model import Context
from nats_balance.planner.leaders import choose_leaders
from nats_balance.planner.questions import UnanswerableError, require_a_view
from nats_balance.planner.replicas import StreamMove, advise
from nats_balance.snapshot import ASSET_KINDS, Group, Kind, Server, Snapshot
from nats_balance.text import count, listing


@dataclass(frozen=True)
class Move:
    group: Group
    target: str


@dataclass(frozen=True)
class Load:
    server: Server
    before: dict[Kind, int]
    after: dict[Kind, int]


@dataclass
class Plan:
    moves: list[Move] = field(default_factory=list)
    """Streams before consumers, because the consumers' targets assume the streams'."""
    meta_moves: list[Move] = field(default_factory=list)
    """Only when a drained server leads the meta group."""
    loads: list[Load] = field(default_factory=list)
    stream_moves: list[StreamMove] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    can_choose_leaders: bool = True


def why_not_plan(domains: Sequence[DomainFacts]) -> str:
    for domain in domains:
        if absent := domain.not_ready:
            return f"no data from {listing(absent)}"
        if domain.unnamed:
            return f"no data from {count(domain.unnamed, 'member')}"
        if domain.record.clustered and not (domain.meta and domain.meta.state == "healthy"):
            return "the meta group is not healthy"
        if sick := [cohort for cohort in domain.cohorts if cohort.replicated and cohort.state != "healthy"]:
            return f"not every group is healthy: {listing((group.asset for group in groups_in(sick)), 3)}"
    return ""


def make_plan(snapshot: Snapshot, domains: Sequence[DomainFacts], drained: Sequence[Server] = ()) -> Plan:
    require_a_view(snapshot, domains)
    if reason := why_not_plan(domains):
        raise UnanswerableError(f"refusing to plan: {reason}. See `nats-balance check`")
    plan = Plan(
        notes=["Filters are set, so only the streams that pass them are counted and moved."]
        if snapshot.filtered
        else []
    )
    for domain in domains:
        leaving = {server.name for server in drained if server.domain == domain.name}
        for cluster in domain.clusters if domain.record.clustered else ():
            _add_leader_moves(plan, cluster, leaving)
            _add_advice(plan, Context(snapshot, domain, cluster.settings, None), cluster, leaving)
        if (
            domain.meta
            and domain.meta.leader in leaving
            and (others := sorted(domain.members.keys() - leaving))
        ):
            plan.meta_moves.append(Move(domain.meta.groups[0], others[0]))
        if staying := count_groups(
            c for c in domain.cohorts if not c.replicated and leaving.intersection(c.members)
        ):
            plan.notes.append(
                f"A step-down cannot move the {count(staying, 'R1 asset')} on {listing(sorted(leaving))}."
            )
    plan.moves.sort(key=lambda move: (move.group.asset.kind != "stream", move.group.asset))
    moving = {
        (move.group.asset.domain, member)
        for move in (*plan.moves, *plan.meta_moves)
        for member in move.group.members
    }
    plan.can_choose_leaders = all(
        s.can_choose_leader for s in snapshot.servers if (s.domain, s.name) in moving
    )
    if not plan.can_choose_leaders:
        plan.notes.append(
            "Before NATS 2.11 a target cannot be chosen: a step-down picks any member. "
            "`apply` steps down and looks, a bounded number of times."
        )
    return plan


def _add_leader_moves(plan: Plan, cluster: ClusterFacts, drained: set[str]) -> None:
    leaders = choose_leaders(cluster, drained)
    after: Counter[tuple[str | None, Kind]] = Counter()
    for cohort in cluster.replicated():
        for group in cohort.groups:
            target = leaders.get(group.asset, group.leader)
            after[target, cohort.kind] += 1
            if target and target != group.leader:
                plan.moves.append(Move(group, target))
    for server in cluster.members:
        before, later = (
            {kind: led[server.name, kind] for kind in ASSET_KINDS} for led in (cluster.led, after)
        )
        plan.loads.append(Load(server, before, later))
        if server.name in drained and (stuck := sum(later.values())):
            plan.notes.append(
                f"{server.name} keeps {count(stuck, 'leader')}: no other member can take over now."
            )


def _add_advice(plan: Plan, context: Context, cluster: ClusterFacts, drained: set[str]) -> None:
    checks = [
        check
        for check in (storage_pressure, storage_skew, replica_imbalance)
        if getattr(context.settings, check.CHECK.id).enabled
    ]
    if findings := [finding for check in checks for finding in check.judge(context, cluster).findings]:
        advice = advise(cluster, findings, drained)
        plan.stream_moves += advice.moves
        plan.notes += advice.notes

"""A plan for the whole system: leader moves, and advice on replicas."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.leader_choice import choose_leaders
from nats_balance.analysis.leaders import can_choose_leaders
from nats_balance.analysis.load import hottest_group, led_rates
from nats_balance.analysis.lookup import find_server, require_a_view
from nats_balance.analysis.old_mirrors import old_mirrors
from nats_balance.analysis.outage import count_groups
from nats_balance.analysis.readiness import require_healthy
from nats_balance.checks.assessment import CHECKS
from nats_balance.checks.model import Context, Finding, Verdict
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import ASSET_KINDS, MOVE_HAZARDS, Asset, Group, Kind, Server, Snapshot
from nats_balance.planner.advice import advise
from nats_balance.planner.by_load import LoadPlan, Outcome, plan_by_load
from nats_balance.planner.move_plan import MoveGoal, MovePlan, plan_moves
from nats_balance.planner.safe_moves import StreamMove

_MOST_OF_IT = 0.8


@dataclass(frozen=True)
class StepDown:
    group: Group
    target: str
    to_any: bool = False
    """Any other member will do, because the leader only has to leave."""

    def is_met_by(self, leader: str) -> bool:
        return leader != self.group.leader if self.to_any else leader == self.target


@dataclass(frozen=True)
class Load:
    server: Server
    before: dict[Kind, int]
    after: dict[Kind, int]
    rate_before: float | None = None
    rate_after: float | None = None


@dataclass(frozen=True)
class ClusterLoad:
    """Messages a second that the busiest server leads."""

    domain: str
    cluster: str
    before: float
    after: float
    best: float
    mean: float
    limit: Asset | None
    """The group that alone is most of `best`."""
    outcome: Outcome


@dataclass
class Plan:
    moves: list[StepDown] = field(default_factory=list)
    """Streams before consumers, because the consumers' targets assume the streams'."""
    meta_moves: list[StepDown] = field(default_factory=list)
    """Only when a drained server leads the meta group."""
    loads: list[Load] = field(default_factory=list)
    busiest: list[ClusterLoad] = field(default_factory=list)
    """Only in a plan by load."""
    stream_moves: list[StreamMove] = field(default_factory=list)
    """Advice, unless the plan was asked to move data."""
    data: MovePlan | None = None
    notes: list[str] = field(default_factory=list)
    can_choose_leaders: bool = True


def make_plan(
    snapshot: Snapshot,
    domains: Sequence[DomainFacts],
    drain: Sequence[str] = (),
    goal: MoveGoal | None = None,
    rates: Mapping[Asset, float] | None = None,
) -> Plan:
    """Plan to take the leaders off the servers in `drain`, and to balance the rest; with `rates`, by load."""
    require_a_view(snapshot, domains)
    drained = [find_server(domains, name) for name in drain]
    require_healthy(snapshot, domains)
    plan = Plan(notes=list(snapshot.notices))
    if goal:
        plan.data = plan_moves(snapshot, domains, goal)
        plan.stream_moves = plan.data.moves
        plan.notes += plan.data.notes
    if snapshot.filtered:
        plan.notes.append("Filters are set, so only the streams that pass them are counted and moved.")
    for domain in domains:
        leaving = {server.name for server in drained if server.domain == domain.name}
        emptied = goal.emptied_in(domain.name) if goal else set()
        leaving |= emptied
        # A move changes leaders too, so they can only be planned after the last one.
        if domain.record.clustered and not (goal and plan.stream_moves):
            for cluster in domain.clusters:
                add_leader_moves(plan, cluster, leaving, rates)
                if not goal:
                    _add_advice(plan, Context(snapshot, domain, cluster.settings, None), cluster, leaving)
        if domain.meta and domain.meta.leader in leaving:
            _add_meta_move(plan, domain, domain.meta.sample, leaving)
        leaving -= emptied
        if left_alone := sorted(domain.accepted_and_unhealthy):
            plan.notes.append(
                f"Accepted although not healthy: {listing(left_alone)}. No step-down or move touches a group "
                "of theirs that is not healthy, so a server that is drained may go on leading it."
            )
        if staying := count_groups(
            c for c in domain.cohorts if not c.replicated and leaving.intersection(c.members)
        ):
            plan.notes.append(
                f"A step-down cannot move the {count(staying, 'R1 asset')} on {listing(sorted(leaving))}."
            )
    unread = (server.unread[MOVE_HAZARDS] for server in snapshot.servers if MOVE_HAZARDS in server.unread)
    if plan.stream_moves and (hazards := next(unread, None)):
        plan.notes.append(f"Some of these moves may not be safe now: {hazards.why}.")
    return finished(plan, snapshot)


def finished(plan: Plan, snapshot: Snapshot) -> Plan:
    """Put the step-downs that are safe in order, and say whether their targets can be chosen."""
    if mixed := {own.stream.asset for own in old_mirrors(snapshot) if own.senders}:
        if staying := [move.group.asset for move in plan.moves if move.group.asset in mixed]:
            plan.notes.append(
                f"The leaders of {listing(staying)} stay until the upgrade has ended: a mirror's leader on "
                "NATS 2.15 can crash its followers before 2.14."
            )
        plan.moves = [move for move in plan.moves if move.group.asset not in mixed]
    plan.moves.sort(key=lambda move: (move.group.asset.kind != "stream", move.group.asset))
    moving = {move.group.asset.domain for move in (*plan.moves, *plan.meta_moves)}
    plan.can_choose_leaders = can_choose_leaders(snapshot.servers, moving)
    if not plan.can_choose_leaders:
        plan.notes.append(
            "While any server is before NATS 2.11, a target cannot be chosen: a step-down picks any member. "
            "`apply` steps down and looks, a bounded number of times."
        )
    return plan


def _add_meta_move(plan: Plan, domain: DomainFacts, meta: Group, drained: set[str]) -> None:
    home = domain.members[meta.leader or ""].cluster
    voters = sorted(
        domain.voters(name for name, server in domain.members.items() if not server.maintenance) - drained,
        key=lambda name: (domain.members[name].cluster != home, name),
    )
    if voters:
        plan.meta_moves.append(StepDown(meta, voters[0]))
    else:
        plan.notes.append(f"{meta.leader} keeps leading the meta group: no other member can take over.")


def add_leader_moves(
    plan: Plan, cluster: ClusterFacts, drained: set[str], rates: Mapping[Asset, float] | None
) -> None:
    rates_before: dict[str, float] = {}
    rates_after: dict[str, float] = {}
    if rates is None:
        leaders = choose_leaders(cluster, drained)
    else:
        by_load = plan_by_load(cluster, drained, rates)
        leaders = by_load.leaders
        rates_before, rates_after = led_rates(cluster, rates), led_rates(cluster, rates, leaders)
        plan.busiest.append(_busiest(cluster, rates, by_load, rates_before, rates_after))
    after: Counter[tuple[str | None, Kind]] = Counter()
    for cohort in cluster.replicated():
        for group in cohort.groups:
            target = leaders.get(group.asset, group.leader)
            after[target, cohort.kind] += 1
            if target and target != group.leader:
                plan.moves.append(StepDown(group, target))
    for server in cluster.members:
        before, later = (
            {kind: led[server.name, kind] for kind in ASSET_KINDS} for led in (cluster.led, after)
        )
        plan.loads.append(
            Load(server, before, later, rates_before.get(server.name), rates_after.get(server.name))
        )
        if server.name in drained and (stuck := sum(later.values())):
            plan.notes.append(
                f"{server.name} keeps {count(stuck, 'leader')}: no other member can take over now."
            )


def _busiest(
    cluster: ClusterFacts,
    rates: Mapping[Asset, float],
    plan: LoadPlan,
    before: dict[str, float],
    after: dict[str, float],
) -> ClusterLoad:
    mean, limit = sum(before.values()) / max(1, len(cluster.balanced)), None
    if plan.best > mean:
        rate, hottest = hottest_group(cluster, rates)
        limit = hottest if rate > max(mean, _MOST_OF_IT * plan.best) else None
    loads = max(before.values()), max(after.values())
    return ClusterLoad(cluster.domain, cluster.name, *loads, plan.best, mean, limit, plan.outcome)


def _add_advice(plan: Plan, context: Context, cluster: ClusterFacts, drained: set[str]) -> None:
    findings: list[Finding] = []
    for check in CHECKS:
        if check.has_move_advice and check.per_cluster and getattr(context.settings, check.id).enabled:
            findings += (check.per_cluster(context, cluster) or Verdict()).findings
    findings = [finding for finding in findings if finding.server_name not in cluster.in_maintenance]
    if findings:
        advice = advise(context.snapshot, context.domain, cluster, findings, drained)
        plan.stream_moves += advice.moves
        plan.notes += advice.notes

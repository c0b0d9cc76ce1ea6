"""Which servers a roll restarts, in which order, and what stands in its way."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.leaders import can_choose_leaders
from nats_balance.analysis.old_mirrors import may_send_delete_ranges, old_mirrors
from nats_balance.analysis.readiness import why_unhealthy
from nats_balance.analysis.restart import RestartVerdict, judge_restart
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Group, Server, ServerName, Snapshot, release_of
from nats_balance.planner.plan import StepDown, make_plan

RollStatus = Literal["restarted", "skipped", "unfinished", "not_begun"]


@dataclass(frozen=True)
class RollPlan:
    verdicts: list[RestartVerdict]
    """One for each server that is to restart, in their order."""
    skipped: list[tuple[Server, str]]
    """With the reason."""
    why_unhealthy: str
    notes: list[str]

    @property
    def servers(self) -> list[Server]:
        return [verdict.server for verdict in self.verdicts]

    @property
    def blocked(self) -> list[RestartVerdict]:
        return [verdict for verdict in self.verdicts if not verdict.safe]

    @property
    def why_refused(self) -> str:
        if self.why_unhealthy:
            return f"{self.why_unhealthy}. `nats-balance check` says what to do"
        names = listing(verdict.server.name for verdict in self.blocked)
        return f"{names} cannot restart, for the reasons above" if names else ""


@dataclass(frozen=True)
class ServerOutcome:
    server: Server
    """As it was last read."""
    status: RollStatus
    reason: str
    why_not_recovered: str


def plan_roll(
    snapshot: Snapshot,
    domains: Sequence[DomainFacts],
    to_version: str,
    skipped: Mapping[ServerName, str],
    logins: Collection[str],
) -> RollPlan:
    """`skipped` has the servers to leave out, with the reason. `logins` are the accounts that have one."""
    members = members_of(domains)
    order = in_order((server for server in members if server.full_name not in skipped), domains)
    release = release_of(to_version)
    notes = [*snapshot.notices]
    if outsiders := [server.name for server in snapshot.servers if not server.member]:
        notes.append(f"Only JetStream's members are restarted, and so not {listing(outsiders)}.")
    if newer := [server.name for server in order if release and server.release[:2] > release[:2]]:
        notes.append(
            f"This is a downgrade for {listing(newer)}. A stream that uses a newer feature will stop."
        )
    replicated = (own for domain in domains for own in domain.cohorts if own.replicated)
    if others := sorted({group.asset.account for own in replicated for group in own.groups} - set(logins)):
        notes.append(
            f"There is no login for {listing(others)} (--account), so the leaders there are neither handed "
            "over nor evened out."
        )
    return RollPlan(
        [_whatever_the_order(judge_restart(snapshot, domains, server, release)) for server in order],
        [(server, skipped[server.full_name]) for server in members if server.full_name in skipped],
        why_unhealthy(domains),
        notes,
    )


def _whatever_the_order(verdict: RestartVerdict) -> RestartVerdict:
    """Leave out the risk that ends when another server has had its turn."""
    lasting = {own: groups for own, groups in verdict.obstacles.items() if own.risk != "old_follower"}
    return replace(verdict, obstacles=lasting)


def next_server(order: Sequence[Server], snapshot: Snapshot, domains: Sequence[DomainFacts]) -> Server:
    """Return the first that need not wait for the upgrade of a mirror's follower."""
    ready = (own for own in order if not judge_restart(snapshot, domains, own).at_risk("old_follower"))
    return next(ready, order[0])


def plan_mirror_leaders(order: Sequence[Server], snapshot: Snapshot, to_version: str) -> list[StepDown]:
    """Let the old member that restarts last lead each mirror, so that no new one does before that."""
    if to_version and not may_send_delete_ranges(release_of(to_version)):
        return []
    places, steps = {server.full_name: place for place, server in enumerate(order)}, []
    accepted = {stream for domain in snapshot.domains for stream in domain.accepted}
    for stream, old, senders, _ in old_mirrors(snapshot):
        domain = stream.asset.domain
        # Where the target cannot be chosen, a try could land on a new one.
        if not senders or can_choose_leaders(snapshot.servers, {domain}):
            _, last = max((places.get(ServerName(domain, name), len(order)), name) for name in old)
            if stream.leader != last and stream.asset not in accepted:
                steps.append(StepDown(stream, last))
    return steps


def members_of(domains: Iterable[DomainFacts]) -> list[Server]:
    members = (server for domain in domains for server in domain.members.values())
    return sorted(members, key=lambda server: server.full_name)


def in_order(servers: Iterable[Server], domains: Iterable[DomainFacts]) -> list[Server]:
    """The meta leader is last, so that its group elects once, and never a server that has yet to restart."""
    leaders = {(domain.name, domain.meta.leader) for domain in domains if domain.meta}
    return sorted(servers, key=lambda own: (own.domain, own.full_name in leaders, own.cluster, own.name))


def runs_version(server: Server, version: str) -> bool:
    """2.12 stands for any 2.12.x."""
    return f"{server.version}.".startswith(f"{version}.")


def plan_hand_over(snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server) -> list[StepDown]:
    plan = make_plan(snapshot, domains, [server.names[1]])
    return [
        replace(step, to_any=True)
        for step in (*plan.meta_moves, *plan.moves)
        if (step.group.asset.domain, step.group.leader) == server.full_name
    ]


def copies_that_keep_acked(domains: Iterable[DomainFacts]) -> list[tuple[Group, str]]:
    """Return each such stream with the copy's server. They are left by an upgrade from NATS 2.10."""
    return [
        (stream, fault.server)
        for domain in domains
        for cohort in domain.cohorts
        if cohort.state == "healthy" and can_choose_leaders(domain.members.values(), {domain.name})
        for fault in cohort.sample.faults
        if fault.kind == "keeps_acked"
        for stream in cohort.groups
    ]


def plan_clearing(family: Sequence[Group], server: str) -> list[StepDown]:
    """A stream's leader removes what is acknowledged, whenever a consumer gains or loses its leader there."""
    stream, *consumers = sorted(family, key=lambda group: group.asset)
    steps = [StepDown(stream, server)]
    for consumer in consumers:
        others = [name for name in consumer.members if name != server]
        if others and server in consumer.members:
            steps.append(StepDown(consumer, others[0] if consumer.leader == server else server))
    return steps

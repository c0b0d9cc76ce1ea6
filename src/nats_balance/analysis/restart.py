"""Whether one server can be restarted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from nats_balance.analysis.causes import Cause, causes_in
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import count_groups, groups_in, keeps_quorum, outage, spare_members
from nats_balance.analysis.what_if import doubts_about, gaps_in, may_risk_messages, risks_messages
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset, Cut, Group, Replica, Server, Snapshot

Risk = Literal["no_quorum", "incomplete_leader", "in_memory", "expired", "stray"]
"""
incomplete_leader: a copy that lacks messages could come to lead.
in_memory: the server holds the only complete copy, in memory.
expired: the server would not load the stream again.
stray: the server may delete a copy that is not assigned to it.
"""


class Obstacle(NamedTuple):
    risk: Risk
    cause: Cause | None
    """What is wrong with another copy. None where the risk needs no fault."""


@dataclass
class RestartVerdict:
    server: Server
    obstacles: dict[Obstacle, list[Group]]
    """The meta group may be among the groups."""
    accepted: dict[Obstacle, list[Group]]
    """They would block, if their streams were not accepted."""
    interrupted: list[Group]
    """R1 and R2 assets, which pause during any restart of their server."""
    rewound: list[Group]
    """Durable consumers whose position is only in this server's memory."""
    doubts: list[str]
    already_down: list[str]
    already_degraded: int
    in_maintenance: list[str]
    """Other servers."""
    cuts: list[Cut]
    margin: int | None
    """How many more servers may fail while it is away. None on a standalone server."""
    notes: list[str]

    @property
    def blocking(self) -> list[Group]:
        return [group for group in _groups_of(self.obstacles) if group.asset.stream]

    @property
    def meta_blocks(self) -> bool:
        return any(not group.asset.stream for group in _groups_of(self.obstacles))

    def at_risk(self, risk: Risk) -> list[Group]:
        """Return the groups that block for this reason."""
        return _groups_of({own: groups for own, groups in self.obstacles.items() if own.risk == risk})

    @property
    def emptied(self) -> list[Group]:
        """The memory streams that would lose their messages, accepted or not."""
        accepted = {own: groups for own, groups in self.accepted.items() if own.risk == "in_memory"}
        return [*self.at_risk("in_memory"), *_groups_of(accepted)]

    @property
    def safe(self) -> bool | None:
        if self.obstacles:
            return False
        return None if self.doubts else True


def _groups_of(obstacles: dict[Obstacle, list[Group]]) -> list[Group]:
    by_asset = {group.asset: group for groups in obstacles.values() for group in groups}
    return [by_asset[asset] for asset in sorted(by_asset)]


def judge_restart(snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server) -> RestartVerdict:
    domain = next(domain for domain in domains if domain.name == server.domain)
    restart, lost = _Restart(snapshot, domain, server.name), {server.name}
    obstacles: dict[Obstacle, list[Group]] = defaultdict(list)
    accepted: dict[Obstacle, list[Group]] = defaultdict(list)
    for obstacle, group in restart.obstacles():
        (accepted if group.asset.parent in domain.record.accepted else obstacles)[obstacle].append(group)
    with_quorum = [*filter(None, [domain.meta]), *(cohort for cohort in restart.cohorts if cohort.size > 2)]
    return RestartVerdict(
        server=server,
        obstacles=dict(obstacles),
        accepted=dict(accepted),
        interrupted=groups_in(cohort for cohort in restart.cohorts if cohort.size <= 2),
        rewound=sorted(restart.rewound(), key=lambda group: group.asset),
        doubts=restart.doubts(),
        already_down=sorted(name for name in domain.members if _is_down(name, domain)),
        already_degraded=count_groups(c for c in domain.cohorts if c.replicated and c.state != "healthy"),
        in_maintenance=[name for name, own in domain.members.items() if own.maintenance and name not in lost],
        cuts=domain.record.confirmed_cuts,
        margin=min(
            (max(0, spare_members(cohort, domain, lost).surely) for cohort in with_quorum), default=None
        ),
        notes=[*snapshot.notices, *_about_unknown_names(snapshot, domain)],
    )


class _Restart:
    def __init__(self, snapshot: Snapshot, domain: DomainFacts, name: str) -> None:
        self._snapshot, self._domain, self._name, self._lost = snapshot, domain, name, {name}
        self._configs = {config.asset: config for config in snapshot.stream_configs}
        self._consumers = {config.asset: config for config in snapshot.consumer_configs}
        self._is_running = domain.members[name].answered or domain.may_be_well(name)
        self.cohorts = [cohort for cohort in domain.cohorts if name in cohort.members]

    def obstacles(self) -> Iterator[tuple[Obstacle, Group]]:
        domain = self._domain
        if domain.meta and keeps_quorum(domain.meta, domain, self._lost) is False:
            yield from ((Obstacle("no_quorum", own), domain.meta.sample) for own in self._causes(domain.meta))
        for cohort in self.cohorts:
            risk = self._risk_to(cohort)
            causes = self._causes(cohort) if risk else []
            is_only_copy = self._is_only_copy(cohort)
            for group in cohort.groups:
                if risk and not self._is_ephemeral(group):
                    yield from ((Obstacle(risk, cause), group) for cause in causes)
                if cohort.kind != "stream":
                    continue
                if is_only_copy and _holds_messages(group) and self._is_in_memory(group.asset):
                    others = self._causes(cohort) if cohort.replicated else [None]
                    yield from ((Obstacle("in_memory", cause), group) for cause in others)
                if group.asset.account in domain.expired_accounts and self._is_running:
                    yield Obstacle("expired", None), group
        for symptom in domain.record.symptoms:
            if (
                symptom.kind == "stray"
                and symptom.confirmed
                and symptom.server == self._name
                and symptom.messages
            ):
                stray = Group(
                    symptom.asset, "", None, False, (Replica(self._name),), messages=symptom.messages
                )
                yield Obstacle("stray", None), stray

    def rewound(self) -> Iterator[Group]:
        for cohort in self.cohorts:
            if cohort.kind == "consumer" and cohort.size <= 2 and self._is_only_copy(cohort):
                for group in cohort.groups:
                    config = self._consumers.get(group.asset)
                    if (
                        config
                        and config.durable
                        and (config.in_memory or self._is_in_memory(group.asset.parent))
                    ):
                        yield group

    def doubts(self) -> list[str]:
        domain, server = self._domain, self._domain.members[self._name]
        uncertain = []
        for cohort in self.cohorts:
            groups = [group for group in self._uncertain_in(cohort) if not self._is_ephemeral(group)]
            if groups := [group for group in groups if group.asset.parent not in domain.record.accepted]:
                uncertain.append(replace(cohort, groups=groups))
        meta = outage(domain, self._lost, among=()).meta_has_quorum
        doubts = doubts_about(domain, meta, uncertain, domain.record.accepted) + gaps_in(self._snapshot)
        if server.state != "ready" and (domain.unnamed or len(domain.not_ready) > 1):
            doubts.append(f"no data from {self._name} and others, so some of its groups may not show")
        elif not server.answered and domain.may_be_well(self._name):
            doubts.append(f"{self._name} may be running, and only it lists its R1 memory streams")
        unread = [
            group.asset
            for cohort in self.cohorts
            if cohort.kind == "stream" and cohort.size <= 2
            for group in cohort.groups
            if group.messages
            and group.asset not in self._configs
            and group.asset not in domain.record.accepted
        ]
        if unread:
            doubts.append(f"the config of {listing(unread, 3)} was not read, so it may be in memory")
        return doubts

    def _risk_to(self, cohort: Cohort) -> Risk | None:
        # By configured size: an R3 group that is down to two members must block.
        if cohort.size > 2 and keeps_quorum(cohort, self._domain, self._lost) is False:
            return "no_quorum"
        return "incomplete_leader" if risks_messages(cohort, self._lost) else None

    def _uncertain_in(self, cohort: Cohort) -> list[Group]:
        if self._risk_to(cohort):
            return []
        is_quorum_unknown = cohort.size > 2 and keeps_quorum(cohort, self._domain, self._lost) is None
        if is_quorum_unknown or may_risk_messages(cohort, self._lost):
            return cohort.groups
        if cohort.size != 2 or self._is_only_copy(cohort) or (cohort.healthy or frozenset()) - self._lost:
            return []
        return [
            group for group in cohort.groups if self._is_in_memory(group.asset) and _holds_messages(group)
        ]

    def _causes(self, cohort: Cohort) -> list[Cause]:
        """Return what keeps the other members from standing in."""
        domain = self._domain
        causes = causes_in(cohort, domain) if cohort.healthy is not None else []
        # A leader takes 10 s to miss a dead member.
        causes += [Cause("down", name) for name in cohort.members if name in domain.not_ready]
        causes = [
            own for own in causes if own.server != self._name or (own.fault and own.fault.kind == "surplus")
        ]
        if cohort.sample.raft_size:
            causes.append(Cause("stale_peer"))
        if not causes and domain.record.confirmed_cuts:
            causes = [Cause("cut_off", domain.record.confirmed_cuts[0].first)]
        return list(dict.fromkeys(causes)) or [Cause("dropped")]

    def _is_only_copy(self, cohort: Cohort) -> bool:
        """Whether no other member can have all of it. A group with a quorum to keep is judged by that."""
        if cohort.size > 2 or not self._is_running:
            return False
        others = set(cohort.members) - self._lost
        if cohort.healthy is not None:
            others &= cohort.healthy | cohort.unsure | cohort.cut_off
        members = self._domain.members
        return not any(name in members and members[name].state in ("ready", "uncovered") for name in others)

    def _is_in_memory(self, stream: Asset) -> bool:
        return stream in self._configs and self._configs[stream].storage == "memory"

    def _is_ephemeral(self, group: Group) -> bool:
        return group.asset in self._consumers and not self._consumers[group.asset].durable


def _holds_messages(stream: Group) -> bool:
    return bool(stream.messages) or any(copy.messages for copy in stream.copies)


def _about_unknown_names(snapshot: Snapshot, domain: DomainFacts) -> list[str]:
    known = {str(group.asset) for group in snapshot.groups} if domain.record.accepted else set()
    unknown = [stream for stream in domain.record.accepted if str(stream) not in known]
    return [f"No server lists {listing(unknown)}, so accepting it changes nothing."] if unknown else []


def _is_down(name: str, domain: DomainFacts) -> bool:
    if domain.meta and domain.meta.healthy is not None:
        return not domain.healthy_in_meta(name) or domain.members[name].state == "silent"
    return domain.members[name].state != "ready"

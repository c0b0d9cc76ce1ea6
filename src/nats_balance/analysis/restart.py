"""Whether one server can be restarted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from nats_balance.analysis.causes import Cause, causes_without
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.memory_streams import MemoryStreams
from nats_balance.analysis.old_mirrors import TURN_OFF, may_send_delete_ranges, old_mirrors
from nats_balance.analysis.outage import count_groups, groups_in, keeps_quorum, outage, spare_members
from nats_balance.analysis.what_if import doubts_about, gaps_in, may_risk_messages, risks_messages
from nats_balance.common.text import listing
from nats_balance.model.snapshot import MARKS_EMPTY_VOTES, Cut, Group, Release, Replica, Server, Snapshot

_SCALES_IN_STEPS = (2, 15)
"""From this version, a meta leader leaves a scaling to the stream's leader, which an older one ignores."""

Risk = Literal["no_quorum", "incomplete_leader", "in_memory", "upgrade", "old_follower", "expired", "stray"]
"""
incomplete_leader: a copy that lacks messages could come to lead.
in_memory: the server holds the only complete copy, in memory.
upgrade: an R2 memory stream may elect no leader, if the server comes back on a newer version.
old_follower: a newer server could come to lead a mirror, and crash an older one.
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
    older_than_meta_leader: list[str]
    """The members whose streams the present meta leader cannot scale."""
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


def judge_restart(
    snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server, to_version: Release = ()
) -> RestartVerdict:
    """`to_version` is what the server will run afterwards, if the user has said so."""
    domain = next(domain for domain in domains if domain.name == server.domain)
    restart, lost = _Restart(snapshot, domain, server.name, to_version), {server.name}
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
        rewound=sorted(restart.memory.rewound(), key=lambda group: group.asset),
        doubts=restart.doubts(),
        already_down=sorted(name for name in domain.members if _is_down(name, domain)),
        already_degraded=count_groups(c for c in domain.cohorts if c.replicated and c.state != "healthy"),
        in_maintenance=[name for name, own in domain.members.items() if own.maintenance and name not in lost],
        cuts=domain.record.confirmed_cuts,
        older_than_meta_leader=_older_than_meta_leader(domain),
        margin=min(
            (max(0, spare_members(cohort, domain, lost).surely) for cohort in with_quorum), default=None
        ),
        notes=[
            *restart.stopped_notes(),
            *restart.upgrade_notes(),
            *restart.mirror_notes(),
            *snapshot.notices,
            *_about_unknown_names(snapshot, domain),
        ],
    )


class _Restart:
    def __init__(self, snapshot: Snapshot, domain: DomainFacts, name: str, to_version: Release) -> None:
        self._snapshot, self._domain, self._name, self._lost = snapshot, domain, name, {name}
        self._to_version = to_version
        self._ephemeral = {config.asset for config in snapshot.consumer_configs if not config.durable}
        self.memory = MemoryStreams(snapshot, domain, name)
        self.cohorts = [cohort for cohort in domain.cohorts if name in cohort.members]
        self._mirrors = [
            own
            for own in old_mirrors(snapshot)
            if own.stream.asset.domain == domain.name and name in own.stream.members
        ]
        self._at_stake = [cohort for cohort in self.cohorts if not self._has_stopped_without_it(cohort)]

    def obstacles(self) -> Iterator[tuple[Obstacle, Group]]:
        yield from self._in_raft_groups()
        yield from ((Obstacle("in_memory", cause), stream) for stream, cause in self.memory.emptied())
        if self.memory.comes_back_new(self._to_version):
            yield from ((Obstacle("upgrade", cause), own) for own, cause in self.memory.with_an_old_peer())
        for mirror in self._mirrors:
            if (
                mirror.has_gaps
                and mirror.stream.leader in (self._name, None)
                and set(mirror.senders) - self._lost
            ):
                followers = (Cause("crashes", name) for name in mirror.old if name != self._name)
                yield from ((Obstacle("old_follower", cause), mirror.stream) for cause in followers)
        domain = self._domain
        if domain.expired_accounts and self._name not in domain.not_ready:
            streams = groups_in(cohort for cohort in self.cohorts if cohort.kind == "stream")
            expired = (stream for stream in streams if stream.asset.account in domain.expired_accounts)
            yield from ((Obstacle("expired", None), stream) for stream in expired)
        for own in domain.record.symptoms:
            if own.kind == "stray" and own.confirmed and own.server == self._name and own.messages:
                yield Obstacle("stray", None), Group(own.asset, "", None, False, (Replica(self._name),))

    def doubts(self) -> list[str]:
        domain, server, accepted = (
            self._domain,
            self._domain.members[self._name],
            self._domain.record.accepted,
        )
        in_doubt = [(own, own.groups) for own in self._at_stake if self._is_uncertain(own)]
        in_doubt += [
            (own, [stream]) for own, stream in self.memory.uncertain() if not self._is_uncertain(own)
        ]
        uncertain = [
            replace(cohort, groups=kept)
            for cohort, groups in in_doubt
            if (kept := [own for own in self._without_ephemerals(groups) if own.asset.parent not in accepted])
        ]
        meta = outage(domain, self._lost, among=()).meta_has_quorum
        doubts = doubts_about(domain, meta, uncertain, accepted) + gaps_in(self._snapshot)
        if server.state != "ready" and (domain.unnamed or len(domain.not_ready) > 1):
            doubts.append(f"no data from {self._name} and others, so some of its groups may not show")
        elif not server.answered and domain.may_be_well(self._name):
            doubts.append(f"{self._name} may be running, and only it lists its R1 memory streams")
        if unread := [stream for stream in self.memory.without_config() if stream not in accepted]:
            doubts.append(f"the config of {listing(unread, 3)} was not read, so it may be in memory")
        return doubts

    def stopped_notes(self) -> list[str]:
        stopped = groups_in(cohort for cohort in self.cohorts if self._has_stopped_without_it(cohort))
        assets = listing((group.asset for group in stopped), 3)
        note = f"Short of a quorum already, and not running on {self._name}: {assets}."
        return [note] if stopped else []

    def upgrade_notes(self) -> list[str]:
        """Before the first server of an upgrade, only the user knows that there will be one."""
        if self._to_version or self.memory.comes_back_new(()):
            return []
        pairs = listing((stream.asset for stream, _ in self.memory.with_an_old_peer()), 3)
        note = f"If this is an upgrade to NATS 2.12 or later, ask again with --to-version: it stops {pairs}."
        return [note] if pairs else []

    def mirror_notes(self) -> list[str]:
        comes_back_new = may_send_delete_ranges(self._to_version)
        if not any((own.senders or comes_back_new) and set(own.old) - self._lost for own in self._mirrors):
            return []
        return [
            "A server on NATS 2.15 that leads a mirror can crash its followers before 2.14. To rule that "
            f"out, upgrade to 2.14 first, or give the new servers {TURN_OFF} until all are upgraded."
        ]

    def _in_raft_groups(self) -> Iterator[tuple[Obstacle, Group]]:
        for cohort in filter(None, [self._domain.meta, *self._at_stake]):
            if risk := self._risk_to(cohort):
                for cause in causes_without(self._name, cohort, self._domain):
                    yield from (
                        (Obstacle(risk, cause), own) for own in self._without_ephemerals(cohort.groups)
                    )

    def _has_stopped_without_it(self, cohort: Cohort) -> bool:
        """Then the restart takes nothing away, and is the way to make the server run its copy again."""
        if self._name not in cohort.not_running:
            return False
        # From 2.12, an empty log's vote counts only if every member votes, so the election may wait for it.
        # Before, two empty logs could elect each other, so the running members must elect one first.
        servers = (self._domain.members.get(name) for name in cohort.members)
        needs_every_vote = all(server and server.release >= MARKS_EMPTY_VOTES for server in servers)
        return (cohort.leader is None and needs_every_vote) or keeps_quorum(cohort, self._domain, ()) is False

    def _risk_to(self, cohort: Cohort) -> Risk | None:
        # By configured size: an R3 group that is down to two members must block.
        needs_quorum = cohort.size > 2 or cohort.kind == "meta"
        if needs_quorum and keeps_quorum(cohort, self._domain, self._lost) is False:
            return "no_quorum"
        # After the pause, the next leader would wait for the vote of the member that has left.
        if cohort.size == 2 and cohort.leader and cohort.sample.raft_size:
            return "no_quorum"
        return "incomplete_leader" if cohort.kind != "meta" and risks_messages(cohort, self._lost) else None

    def _is_uncertain(self, cohort: Cohort) -> bool:
        is_quorum_unknown = cohort.size > 2 and keeps_quorum(cohort, self._domain, self._lost) is None
        return not self._risk_to(cohort) and (is_quorum_unknown or may_risk_messages(cohort, self._lost))

    def _without_ephemerals(self, groups: list[Group]) -> list[Group]:
        return [group for group in groups if group.asset not in self._ephemeral]


def _about_unknown_names(snapshot: Snapshot, domain: DomainFacts) -> list[str]:
    known = {str(group.asset) for group in snapshot.groups} if domain.record.accepted else set()
    unknown = [stream for stream in domain.record.accepted if str(stream) not in known]
    return [f"No server lists {listing(unknown)}, so accepting it changes nothing."] if unknown else []


def _older_than_meta_leader(domain: DomainFacts) -> list[str]:
    leader = domain.members.get(domain.meta.leader or "") if domain.meta else None
    if leader is None or leader.release < _SCALES_IN_STEPS:
        return []
    return sorted(name for name, own in domain.members.items() if () < own.release < _SCALES_IN_STEPS)


def _is_down(name: str, domain: DomainFacts) -> bool:
    if domain.meta and domain.meta.healthy is not None:
        return not domain.healthy_in_meta(name) or domain.members[name].state == "silent"
    return domain.members[name].state != "ready"

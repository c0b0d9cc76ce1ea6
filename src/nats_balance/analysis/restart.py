"""Whether one server can be restarted."""

from collections.abc import Sequence
from dataclasses import dataclass

from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import count_groups, groups_in, keeps_quorum, outage, spare_members
from nats_balance.analysis.what_if import FILTERED, doubts_about, may_risk_messages, risks_messages
from nats_balance.model.snapshot import Cut, Group, Server, Snapshot


@dataclass
class RestartVerdict:
    server: Server
    meta_blocks: bool
    without_quorum: list[Group]
    exposed: list[Group]
    """They keep a quorum, but a copy that lacks messages could come to lead."""
    interrupted: list[Group]
    """R1 and R2 assets, which pause during any restart of their server."""
    emptied: list[Group]
    """R1 memory streams, which lose their messages in any restart of their server."""
    doubts: list[str]
    already_down: list[str]
    already_degraded: int
    cuts: list[Cut]
    margin: int | None
    """How many more servers may fail while it is away. None on a standalone server."""

    @property
    def blocking(self) -> list[Group]:
        return sorted([*self.without_quorum, *self.exposed], key=lambda group: group.asset)

    @property
    def safe(self) -> bool | None:
        if self.meta_blocks or self.without_quorum or self.exposed:
            return False
        return None if self.doubts else True


def judge_restart(snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server) -> RestartVerdict:
    domain = next(domain for domain in domains if domain.name == server.domain)
    lost = {server.name}
    own = [cohort for cohort in domain.cohorts if server.name in cohort.members]
    without_quorum, exposed, uncertain = [], [], []
    for cohort in own:
        # By configured size: an R3 group that is down to two members must block.
        keeps = keeps_quorum(cohort, domain, lost) if cohort.size > 2 else True
        if keeps is False:
            without_quorum.append(cohort)
        elif risks_messages(cohort, lost):
            exposed.append(cohort)
        elif keeps is None or may_risk_messages(cohort, lost):
            uncertain.append(cohort)
    meta = outage(domain, lost).meta_has_quorum
    doubts = doubts_about(domain, meta, uncertain)
    if snapshot.filtered:
        doubts.append(FILTERED)
    if server.state != "ready" and (domain.unnamed or len(domain.not_ready) > 1):
        doubts.append(f"no data from {server.name} and others, so some of its groups may not show")
    interrupted = groups_in(cohort for cohort in own if cohort.size <= 2)
    in_memory = {config.asset for config in snapshot.stream_configs if config.storage == "memory"}
    with_quorum = [*filter(None, [domain.meta]), *(cohort for cohort in own if cohort.size > 2)]
    return RestartVerdict(
        server=server,
        meta_blocks=meta is False,
        without_quorum=groups_in(without_quorum),
        exposed=groups_in(exposed),
        interrupted=interrupted,
        emptied=[group for group in interrupted if group.size == 1 and group.asset in in_memory],
        doubts=doubts,
        already_down=sorted(name for name in domain.members if _is_down(name, domain)),
        already_degraded=count_groups(c for c in domain.cohorts if c.replicated and c.state != "healthy"),
        cuts=domain.record.confirmed_cuts,
        margin=min(
            (max(0, spare_members(cohort, domain, lost).surely) for cohort in with_quorum), default=None
        ),
    )


def _is_down(name: str, domain: DomainFacts) -> bool:
    if domain.meta and domain.meta.healthy is not None:
        return not domain.healthy_in_meta(name) or domain.members[name].state == "silent"
    return domain.members[name].state != "ready"

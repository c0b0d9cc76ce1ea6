"""What would stop if given servers were lost, and whether one can be restarted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import count_groups, groups_in, keeps_quorum, outage
from nats_balance.snapshot import Group, Server, Snapshot
from nats_balance.text import count, listing

_FILTERED = "the snapshot was taken with filters, so it lacks some streams"


@dataclass
class Prediction:
    lost: list[Server]
    meta_has_quorum: bool | None = True
    without_quorum: list[Group] = field(default_factory=list)
    unreplicated: list[Group] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why more may stop than is listed."""

    @property
    def stops_something(self) -> bool:
        return self.meta_has_quorum is False or bool(self.without_quorum or self.unreplicated)


def predict(snapshot: Snapshot, domains: Sequence[DomainFacts], lost: Sequence[Server]) -> Prediction:
    prediction = Prediction(list(lost), doubts=[_FILTERED] if snapshot.filtered else [])
    for domain in domains:
        names = {server.name for server in lost if server.domain == domain.name}
        if not names:
            continue
        result = outage(domain, names)
        if prediction.meta_has_quorum is not False and not result.meta_has_quorum:
            prediction.meta_has_quorum = result.meta_has_quorum
        prediction.without_quorum += groups_in(result.without_quorum)
        prediction.unreplicated += groups_in(result.unreplicated)
        prediction.doubts += _doubts(domain, result.meta_has_quorum, result.uncertain)
        if unread := sorted(names.intersection(domain.not_ready)):
            prediction.doubts.append(f"no data from {listing(unread)}, so its R1 assets are not known")
    return prediction


@dataclass
class RestartVerdict:
    server: Server
    meta_blocks: bool
    blocking: list[Group]
    interrupted: list[Group]
    """R1 and R2 assets, which pause during any restart of their server."""
    doubts: list[str]

    @property
    def safe(self) -> bool | None:
        if self.meta_blocks or self.blocking:
            return False
        return None if self.doubts else True


def judge_restart(snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server) -> RestartVerdict:
    domain = next(domain for domain in domains if domain.name == server.domain)
    own = [cohort for cohort in domain.cohorts if server.name in cohort.members]
    # By configured size: an R3 group that is down to two members must block.
    keeps = [(cohort, keeps_quorum(cohort, domain, {server.name})) for cohort in own if cohort.size > 2]
    meta = outage(domain, {server.name}).meta_has_quorum
    doubts = _doubts(domain, meta, [cohort for cohort, kept in keeps if kept is None])
    doubts += [_FILTERED] if snapshot.filtered else []
    if server.state != "ready" and (domain.unnamed or len(domain.not_ready) > 1):
        doubts.append(f"no data from {server.name} and others, so some of its groups may not show")
    blocking = groups_in(cohort for cohort, kept in keeps if kept is False)
    return RestartVerdict(server, meta is False, blocking, groups_in(c for c in own if c.size <= 2), doubts)


def _doubts(domain: DomainFacts, meta_has_quorum: bool | None, uncertain: list[Cohort]) -> list[str]:
    doubts = (
        [] if meta_has_quorum is not None else ["no meta leader answers, so its peers' health is not known"]
    )
    if uncertain:
        absent = domain.not_ready
        cause = f"; no data from {listing(absent)}" if absent else ""
        doubts.append(f"no leader answers for {count(count_groups(uncertain), 'group')}{cause}")
    return doubts

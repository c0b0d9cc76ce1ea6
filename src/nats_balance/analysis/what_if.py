"""What would stop if given servers were lost."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import groups_in, keeps_quorum, outage
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset, Group, Server, Snapshot, why_in_doubt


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
    prediction = Prediction(list(lost), doubts=gaps_in(snapshot))
    for domain in domains:
        names = {server.name for server in lost if server.domain == domain.name}
        if not names:
            continue
        result = outage(domain, names)
        if prediction.meta_has_quorum is not False and not result.meta_has_quorum:
            prediction.meta_has_quorum = result.meta_has_quorum
        prediction.without_quorum += groups_in(result.without_quorum)
        prediction.unreplicated += groups_in(result.unreplicated)
        unconfirmed = [
            cohort
            for cohort in domain.cohorts
            if may_risk_messages(cohort, names) and keeps_quorum(cohort, domain, names)
        ]
        prediction.doubts += doubts_about(domain, result.meta_has_quorum, result.uncertain + unconfirmed)
        if exposed := [cohort for cohort in domain.cohorts if risks_messages(cohort, names)]:
            assets = listing((group.asset for group in groups_in(exposed)), 3)
            prediction.doubts.append(f"a copy that lacks messages could come to lead {assets}")
        if unread := sorted(names.intersection(domain.not_ready)):
            prediction.doubts.append(f"no data from {listing(unread)}, so its R1 assets are not known")
    return prediction


def risks_messages(cohort: Cohort, lost: Collection[str]) -> bool:
    """Raft does not know that a copy lacks messages, so it can win the election that the loss brings."""
    if not any(member in lost for member in cohort.members):
        return False
    for fault in cohort.sample.faults:
        if fault.kind == "surplus":
            return True
        if fault.kind in ("behind", "stalled", "diverged") and fault.server not in lost:
            return True
    return False


def may_risk_messages(cohort: Cohort, lost: Collection[str]) -> bool:
    """A quorum may not need an unconfirmed copy, but it runs, so it could lack messages and come to lead."""
    if not any(member in lost for member in cohort.members):
        return False
    unconfirmed = {fault.server for fault in cohort.sample.faults if fault.kind == "unproven"}
    if cohort.kind == "stream" and cohort.size > 2:
        unconfirmed |= cohort.unsure
    return bool(unconfirmed.difference(lost))


def gaps_in(snapshot: Snapshot) -> list[str]:
    """Say what a saved snapshot lacks, which no answer can do without."""
    gaps = ["the servers were read with filters, so some streams are missing"] if snapshot.filtered else []
    reasons = (server.unread["jsz"].why for server in snapshot.servers if "jsz" in server.unread)
    return [*gaps, *(f"no copies were compared: {why}" for why in dict.fromkeys(reasons))]


def doubts_about(
    domain: DomainFacts,
    meta_has_quorum: bool | None,
    uncertain: list[Cohort],
    accepted: Collection[Asset] = (),
) -> list[str]:
    still_open = [doubt for doubt in domain.record.doubts if doubt.asset.parent not in accepted]
    doubts = [why_in_doubt(still_open)] if still_open else []
    if domain.record.shared_names:
        doubts.append(f"more than one server is named {listing(domain.record.shared_names)}")
    cause = f"; no data from {listing(domain.not_ready)}" if domain.not_ready else ""
    if meta_has_quorum is None and domain.meta and domain.meta.healthy is not None:
        doubts.append(f"the health of some meta peers is not yet confirmed{cause}")
    elif meta_has_quorum is None:
        doubts.append("no meta leader answers, so its peers' health is not known")
    if unasked := _names_in(cohort for cohort in uncertain if cohort.healthy is None):
        doubts.append(f"no leader answers for {unasked}{cause}")
    if unconfirmed := _names_in(cohort for cohort in uncertain if cohort.healthy is not None):
        doubts.append(f"the copies of {unconfirmed} are not confirmed by their servers{cause}")
    return doubts


def _names_in(cohorts: Iterable[Cohort]) -> str:
    return listing((group.asset for group in groups_in(cohorts)), 3)

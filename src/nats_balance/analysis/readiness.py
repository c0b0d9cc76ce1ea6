"""Whether the whole system is healthy enough to plan for, and to change."""

from collections.abc import Collection, Sequence

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.lookup import UnanswerableError, require_a_view
from nats_balance.analysis.outage import groups_in
from nats_balance.common.text import count, listing, span
from nats_balance.model.snapshot import Asset, ServerName, Snapshot, why_in_doubt

Subject = Asset | ServerName
"""What a step of an operation works on: a group, or a server."""


def require_healthy(snapshot: Snapshot, domains: Sequence[DomainFacts]) -> None:
    """Raise UnanswerableError unless a plan may be made."""
    require_a_view(snapshot, domains)
    if reason := why_unhealthy(domains):
        raise UnanswerableError(f"refusing to plan: {reason}. `nats-balance check` says what to do")


def why_unhealthy(domains: Sequence[DomainFacts], worked_on: Collection[Subject] = ()) -> str:
    """Name the first thing that is wrong or in doubt. Empty if there is none.

    A stream that is accepted or `worked_on` may be unhealthy, with its consumers. A server that is
    `worked_on` may be away, and its groups may lack its copy.
    """
    return next(filter(None, (_why_domain_is_unhealthy(domain, worked_on) for domain in domains)), "")


def why_too_young(snapshot: Snapshot, min_uptime: float) -> str:
    members = (server for server in snapshot.servers if server.member and server.answered)
    young = [server.name for server in members if (server.uptime or 0) < min_uptime]
    return f"{listing(young)} started less than {span(min_uptime)} ago" if young else ""


def unhealthy_streams(domain: DomainFacts) -> set[Asset]:
    """Return the streams that would have to be `worked_on` for their domain to pass as healthy."""
    sick = groups_in(
        c for c in domain.cohorts if c.sample.move or (c.replicated and not _is_healthy(c, set()))
    )
    doubted = (doubt.asset for doubt in domain.record.doubts if doubt.asset.stream)
    return {asset.parent for asset in (*(group.asset for group in sick), *doubted)}


def _why_domain_is_unhealthy(domain: DomainFacts, worked_on: Collection[Subject]) -> str:
    record, worked_on = domain.record, {*worked_on, *domain.record.accepted}
    away = {name for name in domain.members if ServerName(domain.name, name) in worked_on}
    if absent := [name for name in domain.not_ready if name not in away]:
        return f"no data from {listing(absent)}"
    if record.shared_names:
        return f"more than one server is named {listing(record.shared_names)}"
    if cuts := [cut for cut in record.cuts if away.isdisjoint((cut.first, cut.second))]:
        return f"{cuts[0].first} and {cuts[0].second} cannot reach each other"
    if domain.unnamed:
        return f"no data from {count(domain.unnamed, 'member')}"
    if record.clustered and not (domain.meta and _is_healthy(domain.meta, away)):
        return "the meta group is not healthy"
    if moving := [stream.asset for stream in domain.moving_streams if stream.asset not in worked_on]:
        return f"a move is under way for {listing(moving, 3)}"
    sick = groups_in(
        cohort for cohort in domain.cohorts if cohort.replicated and not _is_healthy(cohort, away)
    )
    if assets := [group.asset for group in sick if group.asset.parent not in worked_on]:
        return f"not every group is healthy: {listing(assets, 3)}"
    return why_in_doubt(
        doubt for doubt in record.doubts if doubt.asset.parent not in worked_on and doubt.server not in away
    )


def _is_healthy(cohort: Cohort, away: set[str]) -> bool:
    # A pair has no quorum without one of its members.
    if cohort.size == 2 and away.intersection(cohort.members):
        return True
    if cohort.leader is None or cohort.healthy is None:
        return False
    return len(cohort.healthy | away.intersection(cohort.members)) >= cohort.size

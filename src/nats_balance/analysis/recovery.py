"""Whether a server that has restarted is back with all that it had."""

from collections.abc import Sequence

from nats_balance.analysis.causes import causes_in
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import groups_in
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset, Group, Server, Snapshot, why_in_doubt


def why_not_recovered(domain: DomainFacts, name: str) -> str:
    """Say what the server or its replicated copies still lack. Empty if nothing. Accepted streams may."""
    server, accepted = domain.members.get(name), domain.record.accepted
    if server is None:
        return f"{name} is no member of the meta group"
    if server.state != "ready":
        return f"{name} does not run JetStream" if server.answered else f"{name} does not answer"
    if domain.record.clustered and not domain.healthy_in_meta(name):
        return f"{name} is not healthy in the meta group"
    lacking = (own for own in domain.cohorts if own.replicated and name not in (own.healthy or ()))
    groups = groups_in(cohort for cohort in lacking if name in cohort.members)
    if assets := [group.asset for group in groups if group.asset.parent not in accepted]:
        return f"{name} has no healthy copy of {listing(assets, 3)}"
    doubts = (doubt for doubt in domain.record.doubts if doubt.server == name)
    return why_in_doubt(doubt for doubt in doubts if doubt.asset.parent not in accepted)


def is_recovering(domain: DomainFacts) -> bool:
    """Whether a server is stopping or starting, or a copy is being filled, so that waiting may help."""
    if domain.moving_streams or any(own.answered and own.state != "ready" for own in domain.members.values()):
        return True
    cohorts = filter(None, [domain.meta, *domain.cohorts])
    return any(cause.kind == "behind" for cohort in cohorts for cause in causes_in(cohort, domain))


def awaiting_acks(snapshot: Snapshot, domains: Sequence[DomainFacts]) -> set[Asset]:
    """Return the queues whose copies differ in a way that further acknowledgements can explain."""
    queues = {config.asset for config in snapshot.stream_configs if config.acks_remove}
    return queues.intersection(
        group.asset
        for domain in domains
        for cohort in domain.cohorts
        for fault in cohort.sample.faults
        if fault.kind in ("diverged", "surplus") and not (fault.other_history or fault.was_read)
        if fault.acked_up_to or domain.is_upgrading_from_2_10
        for group in cohort.groups
    )


def sole_copies(snapshot: Snapshot, domain: DomainFacts, name: str) -> list[Group]:
    """Return the R1 file streams that the server must bring back by itself."""
    on_disk = {config.asset for config in snapshot.stream_configs if config.storage == "file"}
    alone = (own for own in domain.cohorts if own.kind == "stream" and own.members == (name,))
    return [
        own for own in groups_in(alone) if own.asset in on_disk and own.asset not in domain.record.accepted
    ]


def why_sole_copies_are_lost(streams: Sequence[Group], before: Server, domain: DomainFacts) -> str:
    """Compare what `sole_copies` gave before the restart with what the server has now."""
    now = {group.asset: group for own in domain.cohorts if own.kind == "stream" for group in own.groups}
    for stream in streams:
        own = now.get(stream.asset)
        if own and own.last_seq < stream.last_seq:
            return f"{stream.asset} has gone back from sequence {stream.last_seq} to {own.last_seq}"
        if own is None and not _was_deleted(stream, before, domain):
            return f"{before.name} no longer lists {stream.asset}, of which it had the only copy"
    return ""


def _was_deleted(stream: Group, before: Server, domain: DomainFacts) -> bool:
    """Only a list of what is assigned can show that."""
    account = Asset(domain.name, stream.asset.account)
    if not domain.record.clustered or {stream.asset, account} & domain.symptoms_by_asset.keys():
        return False
    server = domain.members[before.name]
    # /healthz leaves out a stream that is too new for the server.
    has_listed_all = "healthz" not in server.unread and server.release >= before.release
    return has_listed_all or stream.asset.account in domain.record.listed_accounts

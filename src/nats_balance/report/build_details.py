"""Builds the answers about one stream, one server, and lists of them."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import asdict

from nats_balance.analysis.facts import DomainFacts, absent_names
from nats_balance.analysis.health import fault_of
from nats_balance.analysis.lookup import UnanswerableError, find_server
from nats_balance.checks.assessment import Assessment
from nats_balance.checks.model import STATUSES, Finding, worst
from nats_balance.common.text import listing, timestamp
from nats_balance.model.snapshot import Asset, Copy, Group, OngoingMove, Replica, Server
from nats_balance.reconcile.damaged_copies import asset_of
from nats_balance.report import details
from nats_balance.report.build import moving_row, peer_state, server_row
from nats_balance.report.catalog import Catalog, Entry, Selection
from nats_balance.report.model import names_of
from nats_balance.report.search import other_matches
from nats_balance.report.server_gates import gates_of
from nats_balance.report.wording import FAULTS, STATES

T = TypeVar("T")
PAGE_SIZE = 100


def one_page(items: Sequence[T], page: int) -> tuple[Sequence[T], details.Paged]:
    """A page past the end gives the last one, because lists shrink while people read them."""
    pages = max(1, math.ceil(len(items) / PAGE_SIZE))
    page = min(page, pages)
    return items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], details.Paged(len(items), page, pages)


def stream_answer(catalog: Catalog, name: str) -> details.StreamAnswer:
    assessment, entry = catalog.assessment, catalog.find_stream(name)
    asset = entry.group.asset
    domain = next(domain for domain in assessment.domains if domain.name == asset.domain)
    config = next((each for each in assessment.snapshot.stream_configs if each.asset == asset), None)

    def is_about_it(finding: Finding) -> bool:
        return (finding.domain or "", finding.account, finding.stream) == (
            asset.domain,
            asset.account,
            asset.stream,
        )

    return details.StreamAnswer(
        account=asset.account,
        stream=asset.stream,
        domain=asset.domain,
        cluster=entry.group.cluster,
        leader=entry.leader,
        state=entry.state,
        replicas=[_replica(entry, replica, domain) for replica in entry.group.replicas],
        consumers=[_consumer(consumer, domain, assessment) for consumer in catalog.consumers_of(asset)],
        placement=details.PlacementRow(
            config.replicas, config.storage, list(config.tags), config.max_bytes or None
        )
        if config
        else None,
        findings=findings_where(assessment, is_about_it),
        taken_at=assessment.snapshot.time,
        message_rate=assessment.rate_of(asset),
        last_seen=_last_seen(entry, assessment),
        verification=_verification(asset, assessment),
        moving=moving_row(entry.group, assessment.history) if entry.cohort and entry.group.move else None,
        consumers_taken_at=assessment.snapshot.consumers_time,
    )


def _verification(stream: Asset, assessment: Assessment) -> details.VerificationRow | None:
    for own in assessment.snapshot.verifications or ():
        if asset_of(own) == stream:
            verified_at = timestamp(own.verified_at) if own.verified_at else None
            return details.VerificationRow(own.status, own.reason, verified_at)
    return None


def server_answer(catalog: Catalog, name: str) -> details.ServerAnswer:
    assessment = catalog.assessment
    server = _any_server(assessment, name)
    cluster = next(
        (c for c in assessment.clusters if (c.domain, c.name) == (server.domain, server.cluster)), None
    )
    timed = (assessment.history.responsiveness or {}).get(server.full_name) if assessment.history else None
    last_answer = assessment.history.last_answers.get(server.full_name) if assessment.history else None

    def is_about_it(finding: Finding) -> bool:
        return (finding.domain or "") == server.domain and server.name in (
            finding.server_name,
            *finding.suspects,
        )

    can_restart, can_remove = gates_of(server, assessment)
    streams = (
        own for domain in assessment.domains if domain.name == server.domain for own in domain.moving_streams
    )
    moving = (
        moving_row(stream, assessment.history) for stream in streams if _is_part_of_move(server, stream)
    )
    return details.ServerAnswer(
        **asdict(server_row(server, cluster, assessment)),
        error=server.error or None,
        tags=list(server.tags),
        uptime_seconds=server.uptime,
        meta=_state_in_meta(server, assessment),
        cpu=server.cpu,
        api_pending=server.api_pending,
        reserved={storage: usage.reserved for storage, usage in server.storage.items()},
        routes=None
        if server.routes is None
        else [details.RouteRow(route.peer, route.rtt, route.pending) for route in server.routes],
        stalls=details.StallsRow(timed.stalls, round(timed.stall_seconds, 1), timed.isolations)
        if timed
        else None,
        streams=[
            listed_group(entry, assessment)
            for entry in catalog.select(Selection(domain=server.domain, server=server.name))
        ],
        findings=findings_where(assessment, is_about_it),
        taken_at=assessment.snapshot.time,
        last_seen=timestamp(last_answer) if last_answer else None,
        consumers_taken_at=assessment.snapshot.consumers_time,
        can_restart=can_restart,
        can_remove=can_remove,
        moving=list(moving),
    )


def _is_part_of_move(server: Server, stream: Group) -> bool:
    move = stream.move or OngoingMove()
    # Until a side is known, any member may be on it.
    return server.name in (*(move.leaving or stream.members), *move.arriving)


def streams_answer(catalog: Catalog, selection: Selection, page: int) -> details.StreamsAnswer:
    entries, paged = one_page(catalog.select(selection), page)
    absent = absent_names(catalog.assessment.domains)
    unknown = [f"no data from {listing(absent)}"] if absent else []
    rows = [listed_group(entry, catalog.assessment) for entry in entries]
    snapshot = catalog.assessment.snapshot
    return details.StreamsAnswer(
        **asdict(paged),
        streams=rows,
        unknown=unknown,
        taken_at=snapshot.time,
        other_matches=other_matches(catalog, selection.q, bool(rows)) if selection.q.strip() else None,
        consumers_taken_at=snapshot.consumers_time,
    )


def rates_answer(assessment: Assessment) -> details.RatesAnswer:
    rates = assessment.history.rates if assessment.history else None
    if rates is None or not rates.seconds:
        raise UnanswerableError("the exporter has no rates yet; they take three polls of live servers")
    return details.RatesAnswer(
        rates.seconds,
        assessment.settings.load_imbalance.window,
        [server.id for server in assessment.snapshot.servers if server.state == "ready"],
        assessment.snapshot.filtered,
        [details.RateRow(*names_of(asset), rate) for asset, rate in rates.smoothed.items() if rate],
    )


def findings_answer(assessment: Assessment, check: str, page: int) -> details.FindingsAnswer:
    findings, paged = one_page(assessment.findings(check), page)
    rows = [details.CheckFinding(check=check, **asdict(finding)) for finding in findings]
    results = [result for result in assessment.results if result.check == check]
    return details.FindingsAnswer(
        **asdict(paged),
        check=check,
        status=worst(result.status for result in results) if results else None,
        unknown=list(dict.fromkeys(result.unknown for result in results if result.unknown)),
        findings=rows,
    )


def _any_server(assessment: Assessment, name: str) -> Server:
    """Also one that merely answers, unless a member has its name."""
    named = [s for s in assessment.snapshot.servers if name in s.names]
    if named and not any(server.member for server in named):
        return named[0]
    return find_server(assessment.domains, name)


def _state_in_meta(server: Server, assessment: Assessment) -> str | None:
    for domain in assessment.domains:
        if domain.name == server.domain and domain.meta:
            own = (replica for replica in domain.meta.sample.replicas if replica.server == server.name)
            return next((peer_state(domain, domain.meta, replica) for replica in own), None)
    return None


def findings_where(assessment: Assessment, wanted: Callable[[Finding], bool]) -> list[details.CheckFinding]:
    found = [
        details.CheckFinding(check=result.check, **asdict(finding))
        for result in assessment.results
        for finding in result.findings
        if wanted(finding)
    ]
    return sorted(
        found, key=lambda finding: (-STATUSES.index(finding.severity), finding.check, finding.message)
    )


def listed_group(entry: Entry, assessment: Assessment) -> details.ListedGroup:
    group = entry.group
    is_known = entry.cohort is not None and group.reported_by_leader
    return details.ListedGroup(
        *names_of(group.asset),
        leader=entry.leader,
        members=list(group.members),
        state=entry.state,
        messages=group.messages if is_known else None,
        bytes=group.bytes if is_known and not group.asset.consumer else None,
        message_rate=assessment.rate_of(group.asset),
        last_seen=_last_seen(entry, assessment),
    )


def _last_seen(entry: Entry, assessment: Assessment) -> str | None:
    seen_at = assessment.history.last_seen(entry.group.asset) if assessment.history else None
    return timestamp(seen_at) if seen_at else None


def _consumer(entry: Entry, domain: DomainFacts, assessment: Assessment) -> details.ConsumerRow:
    group = entry.group
    is_known = entry.cohort is not None and group.reported_by_leader
    return details.ConsumerRow(
        name=group.asset.consumer,
        leader=entry.leader,
        state=entry.state,
        delivered=group.messages if is_known else None,
        stream_seq=group.last_seq if is_known else None,
        replicas=[_member(entry, replica, domain) for replica in group.replicas],
        message_rate=assessment.rate_of(group.asset),
        last_seen=_last_seen(entry, assessment),
    )


def _replica(entry: Entry, replica: Replica, domain: DomainFacts) -> details.ReplicaRow:
    member, copy = asdict(_member(entry, replica, domain)), _copy_on(replica.server, entry)
    if copy is None:
        return details.ReplicaRow(**member, messages=None, first_seq=None, last_seq=None, bytes=None)
    return details.ReplicaRow(
        **member, messages=copy.messages, first_seq=copy.first_seq, last_seq=copy.last_seq, bytes=copy.bytes
    )


def _copy_on(server: str, entry: Entry) -> Copy | None:
    group = entry.group
    if entry.cohort is None:
        return None
    if server == group.leader and group.reported_by_leader:
        return Copy(server, group.messages, group.first_seq, group.last_seq, group.bytes)
    return next((copy for copy in group.copies if copy.server == server), None)


def _member(entry: Entry, replica: Replica, domain: DomainFacts) -> details.MemberRow:
    name, cohort = replica.server, entry.cohort
    healthy: bool | None = False
    if (cohort and (cohort.healthy is None or name in cohort.unsure)) or entry.may_be_running:
        healthy = None
    elif cohort:
        healthy = name in (cohort.healthy or ())
    if healthy:
        return details.MemberRow(name, True, "leader" if name == entry.leader else "healthy")
    return details.MemberRow(name, healthy, _why_not_healthy(entry, replica, domain))


def _why_not_healthy(entry: Entry, replica: Replica, domain: DomainFacts) -> str:
    server = domain.members.get(replica.server)
    if server is None or server.state != "ready":
        return STATES[server.state] if server else "not a known server"
    if entry.cohort is None:
        return FAULTS["not_running"]
    if fault := fault_of(entry.group, replica.server):
        return FAULTS[fault.kind]
    if entry.cohort.healthy is None:
        return "its leader does not answer" if entry.leader else "has no leader"
    if replica.server in entry.cohort.cut_off:
        return "cannot reach every other member"
    return (
        f"{replica.lag:,} operations behind" if replica.contact == "heard" else "out of touch with its leader"
    )

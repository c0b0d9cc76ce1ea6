"""Builds the report from an assessment."""

from collections import Counter
from collections.abc import Sequence

from msgspec import UNSET

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.outage import Loss, count_groups
from nats_balance.checks.assessment import CHECKS, Assessment
from nats_balance.checks.model import worst
from nats_balance.common.text import count, span, timestamp
from nats_balance.history.election_log import RATE_SECONDS, busiest
from nats_balance.history.moves import bytes_left
from nats_balance.history.operations import OpenRun
from nats_balance.history.summary import HistorySummary
from nats_balance.model.snapshot import ASSET_KINDS, STORAGES, Group, OngoingMove, Replica, Server
from nats_balance.model.verification import Verification
from nats_balance.report import model
from nats_balance.report.root_causes import headline_of, root_causes
from nats_balance.report.wording import copy_progress

MOST_FINDINGS = 500
_MOST_ROWS = 10


def build_report(
    assessment: Assessment, side_problems: Sequence[str] = (), saved: bool = False
) -> model.Report:
    snapshot = assessment.snapshot
    clusters = {(cluster.domain, cluster.name): cluster for cluster in assessment.clusters}
    problems = snapshot.problems
    problems += [domain.conflict for domain in snapshot.domains if domain.conflict]
    if snapshot.servers and not snapshot.domains:
        problems.append("No server that answers has JetStream enabled.")
    colocation = [
        model.ColocationRow(
            cluster.name, item.stream.account, item.stream.stream, item.leader, item.shared, item.consumers
        )
        for cluster in assessment.clusters
        if cluster.balance
        for item in cluster.balance.colocations[:_MOST_ROWS]
        if item.shared
    ]
    causes = root_causes(assessment)
    return model.Report(
        status=assessment.status,
        taken_at=snapshot.time,
        problems=[*problems, *side_problems],
        checks=[
            _check(check, assessment)
            for check in dict.fromkeys(result.check for result in assessment.results)
        ],
        targets=list(snapshot.targets),
        servers=[
            server_row(server, clusters.get((server.domain, server.cluster)), assessment)
            for server in snapshot.servers
        ],
        meta=[_meta(domain, domain.meta) for domain in assessment.domains if domain.meta],
        colocation=sorted(colocation, key=lambda row: -row.shared / row.consumers)[:_MOST_ROWS],
        losses=[_loss(loss) for loss in assessment.losses],
        elections=_elections(assessment.history)
        if assessment.history and assessment.history.methods
        else None,
        headline=headline_of(causes),
        notices=[*assessment.notices, *snapshot.notices],
        saved=saved,
        consumers_taken_at=snapshot.consumers_time,
        moving=[
            moving_row(stream, assessment.history)
            for domain in assessment.domains
            for stream in domain.moving_streams
        ],
        damaged_streams=[own for own in snapshot.verifications or () if own.damaged],
        causes=causes,
        operations=[_operation(run, assessment) for run in assessment.history.runs]
        if assessment.history
        else [],
        verification=None if snapshot.verifications is UNSET else _tally(snapshot.verifications),
    )


def failed_report(problem: str) -> model.Report:
    return model.Report("unknown", None, [problem], [], [], [], [], [], [], None, None, [])


def _check(check: str, assessment: Assessment) -> model.CheckReport:
    results = [result for result in assessment.results if result.check == check]
    findings = assessment.findings(check)
    reasons = list(dict.fromkeys(result.unknown for result in results if result.unknown))
    return model.CheckReport(
        check,
        next(known.title for known in CHECKS if known.id == check),
        worst(result.status for result in results),
        findings[:MOST_FINDINGS],
        len(findings[MOST_FINDINGS:]),
        reasons,
    )


def server_row(server: Server, cluster: ClusterFacts | None, assessment: Assessment) -> model.ServerRow:
    load = assessment.loads.get(server.full_name) if server.member else None
    row = model.ServerRow(
        server.name,
        server.domain,
        server.cluster,
        server.zone,
        server.version,
        server.state,
        server.member,
        {},
        {},
        server.maintenance,
        load.stored if load else None,
    )
    if cluster and server.member and server.state == "ready":
        balance, name = cluster.balance_of(server), server.name
        for kind in ASSET_KINDS:
            row.kinds[kind] = model.KindRow(
                leaders=cluster.led[name, kind],
                share=balance.leaders[kind].share(name) if balance else None,
                fair_share=balance.leaders[kind].fair_share(name) if balance else None,
                replicas=server.replicas[kind],
                replica_skew=balance.replica_skew[kind][name] if balance else None,
                message_rate=load.led[kind] if load else None,
            )
        for storage in STORAGES:
            usage = server.storage[storage]
            row.storage[storage] = model.StorageRow(
                usage.used, usage.limit, balance.storage_skew[storage][name] if balance else None
            )
    return row


def peer_state(domain: DomainFacts, meta: Cohort, replica: Replica) -> str:
    if replica.server == meta.leader:
        return "leader"
    if domain.healthy_in_meta(replica.server):
        return "healthy"
    if replica.server in meta.unsure:
        return "unknown"
    return "behind" if replica.contact == "heard" else replica.contact


def _meta(domain: DomainFacts, meta: Cohort) -> model.MetaRow:
    peers = [model.PeerRow(each.server, peer_state(domain, meta, each)) for each in meta.sample.replicas]
    return model.MetaRow(
        domain.name, meta.leader, meta.size, domain.meta_peers_healthy, domain.fault_tolerance, peers
    )


def moving_row(stream: Group, history: HistorySummary | None) -> model.MovingRow:
    asset, move = stream.asset, stream.move or OngoingMove()
    seconds_left = history.moves.under_way[asset].seconds_left if history else None
    return model.MovingRow(
        domain=asset.domain,
        account=asset.account,
        stream=asset.stream,
        leaving=list(move.leaving),
        arriving=list(move.arriving),
        bytes=stream.bytes,
        bytes_left=bytes_left(stream),
        seconds_left=seconds_left,
        message=f"Stream {asset} is moving{move.in_words}: {copy_progress(stream, seconds_left)}.",
    )


def _operation(run: OpenRun, assessment: Assessment) -> model.OperationRow:
    assert assessment.history
    seconds = None if run.began is None else max(0, assessment.history.now - run.began)
    message = f"`nats-balance {run.command}` is running" if run.command else "A run is under way"
    if seconds is not None:
        message += f", and made its first change {span(round(seconds))} ago"
    if run.progress:
        done = len(run.progress.restarted)
        message += f". It has restarted {done} of {count(done + len(run.progress.left), 'server')}"
    elif run.step_downs:
        message += f". It has made {count(run.step_downs, 'step-down')}"
    began = None if seconds is None else timestamp(assessment.snapshot.taken_at - seconds)
    return model.OperationRow(run.command, began, run.step_downs, f"{message}.")


def _tally(verifications: Sequence[Verification]) -> model.VerificationTally:
    statuses = Counter(own.status for own in verifications)
    overdue = sum(own.is_overdue for own in verifications)
    return model.VerificationTally(
        statuses["identical"], statuses["damaged"], statuses["unverified"], overdue
    )


def _loss(loss: Loss) -> model.LossRow:
    what, outage = "server" if loss.server else "zone", loss.outage
    if outage is None:
        return model.LossRow(loss.domain, what, loss.name, None, None, None)
    return model.LossRow(
        loss.domain,
        what,
        loss.name,
        outage.meta_has_quorum,
        count_groups(outage.without_quorum),
        count_groups(outage.unreplicated),
    )


def _was_watched(end_of_minute: float, history: HistorySummary) -> bool:
    was_away = any(own.began <= end_of_minute - 60 and end_of_minute < own.ended for own in history.away)
    return end_of_minute >= history.began and not was_away


def _elections(history: HistorySummary) -> model.ElectionReport:
    recent = [batch for batch in history.recent_elections if history.now - batch.at < RATE_SECONDS]
    per_minute = [
        sum(batch.elections for batch in recent if (history.now - batch.at) // 60 == ago)
        if _was_watched(history.now - ago * 60, history)
        else None
        for ago in reversed(range(RATE_SECONDS // 60))
    ]
    groups = [model.BusyGroup(asset.kind, str(asset), times) for asset, times in busiest(recent, _MOST_ROWS)]
    return model.ElectionReport(
        sum(history.elections.values()), sorted(set(history.methods.values())), per_minute, groups
    )

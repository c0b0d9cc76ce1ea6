"""Builds the report from an assessment."""

from collections.abc import Sequence
from datetime import UTC, datetime

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.outage import Loss, count_groups
from nats_balance.checks.assessment import Assessment
from nats_balance.checks.model import worst
from nats_balance.history.election_log import RATE_SECONDS, busiest
from nats_balance.history.past import Past
from nats_balance.report import model
from nats_balance.snapshot import ASSET_KINDS, STORAGES, Replica, Server

MOST_FINDINGS = 500
_MOST_ROWS = 10


def build_report(assessment: Assessment, notices: Sequence[str] = ()) -> model.Report:
    snapshot = assessment.snapshot
    clusters = {(cluster.domain, cluster.name): cluster for cluster in assessment.clusters}
    problems = [
        f"{status.target}: {failure.message}" for status in snapshot.targets for failure in status.failures
    ]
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
    return model.Report(
        status=assessment.status,
        taken_at=datetime.fromtimestamp(snapshot.taken_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if snapshot.taken_at
        else None,
        problems=[*problems, *notices],
        checks=[
            _check(check, assessment)
            for check in dict.fromkeys(result.check for result in assessment.results)
        ],
        targets=list(snapshot.targets),
        servers=[
            _server(server, clusters.get((server.domain, server.cluster))) for server in snapshot.servers
        ],
        meta=[_meta(domain, domain.meta) for domain in assessment.domains if domain.meta],
        colocation=sorted(colocation, key=lambda row: -row.shared / row.consumers)[:_MOST_ROWS],
        losses=[_loss(loss) for loss in assessment.losses],
        elections=_elections(assessment.past) if assessment.past and assessment.past.methods else None,
    )


def _check(check: str, assessment: Assessment) -> model.CheckReport:
    results = [result for result in assessment.results if result.check == check]
    findings = assessment.findings(check)
    reasons = list(dict.fromkeys(result.unknown for result in results if result.unknown))
    return model.CheckReport(
        check,
        worst(result.status for result in results),
        findings[:MOST_FINDINGS],
        len(findings[MOST_FINDINGS:]),
        reasons,
    )


def _server(server: Server, cluster: ClusterFacts | None) -> model.ServerRow:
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
    )
    if cluster and server.member and server.state == "ready":
        balance, name = cluster.balance, server.name
        for kind in ASSET_KINDS:
            row.kinds[kind] = model.KindRow(
                leaders=cluster.led[name, kind],
                share=balance.leaders[kind].share(name) if balance else None,
                fair_share=balance.leaders[kind].fair_share(name) if balance else None,
                replicas=server.replicas[kind],
                replica_skew=balance.replica_skew[kind][name] if balance else None,
            )
        for storage in STORAGES:
            usage = server.storage[storage]
            row.storage[storage] = model.StorageRow(
                usage.used, usage.limit, balance.storage_skew[storage][name] if balance else None
            )
    return row


def _meta(domain: DomainFacts, meta: Cohort) -> model.MetaRow:
    def state(replica: Replica) -> str:
        if replica.server == meta.leader:
            return "leader"
        if domain.vouched_for(replica.server):
            return "healthy"
        return "behind" if replica.contact == "heard" else replica.contact

    peers = [model.PeerRow(replica.server, state(replica)) for replica in meta.groups[0].replicas]
    healthy = None if meta.healthy is None else len(meta.healthy)
    return model.MetaRow(domain.name, meta.leader, meta.size, healthy, domain.fault_tolerance, peers)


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


def _elections(past: Past) -> model.ElectionReport:
    recent = [batch for batch in past.recent_elections if past.now - batch.at < RATE_SECONDS]
    per_minute = [
        sum(batch.elections for batch in recent if (past.now - batch.at) // 60 == ago)
        if past.now - ago * 60 >= past.began
        else None
        for ago in reversed(range(RATE_SECONDS // 60))
    ]
    groups = [model.BusyGroup(asset.kind, str(asset), times) for asset, times in busiest(recent, _MOST_ROWS)]
    return model.ElectionReport(
        sum(past.elections.values()), sorted(set(past.methods.values())), per_minute, groups
    )

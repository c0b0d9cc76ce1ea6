"""A server does not keep up with the JetStream API."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import symptoms_in
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import listing, span
from nats_balance.model.snapshot import Server

QUEUE_REMEDY = (
    "Find the clients that create consumers or ask for their info in a loop. At 10,000 queued requests the "
    "server drops them unanswered."
)
SNAPSHOT_REMEDY = "Check that server's disk speed, and delete the consumers and streams that nobody uses."
_RECENT_SNAPSHOT_SECONDS = 3600


def applies(context: Context) -> bool:
    """Whether any server shows its queue, which older ones do not."""
    ready = [server for server in context.domain.members.values() if server.state == "ready"]
    return not ready or any(server.api_pending is not None for server in ready)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    queues = {symptom.server: symptom.confirmed for symptom in symptoms_in(context, cluster, "api_backlog")}
    findings = [_long_queue(server) for server in cluster.ready if queues.get(server.name)]
    findings += [
        _slow_snapshot(server)
        for server in cluster.ready
        if (server.meta_snapshot_seconds or 0) >= context.settings.api_backlog.snapshot
        and not queues.get(server.name)
    ]
    unproven = [name for name, confirmed in queues.items() if not confirmed]
    unknown = f"the API queue of {listing(unproven)} must be watched for longer" if unproven else ""
    return Verdict(
        findings, unknown or cluster.why_partial, sure_of_servers=cluster.ready_names.difference(unproven)
    )


def _long_queue(server: Server) -> Finding:
    message = f"{server.name} keeps a long queue of API requests: {server.api_pending:,} now."
    return Finding(
        severity="warning",
        message=message,
        remedy=QUEUE_REMEDY,
        weight=1,
        value=server.api_pending,
        server_name=server.name,
    )


def _slow_snapshot(server: Server) -> Finding:
    # An idle system may not take another for days, and then an old figure must not keep warning.
    is_recent = (server.meta_snapshot_age or 0) < _RECENT_SNAPSHOT_SECONDS
    return Finding(
        severity="warning" if is_recent else "info",
        message=f"The last meta snapshot of {server.name} took {span(server.meta_snapshot_seconds or 0)}.",
        remedy=SNAPSHOT_REMEDY,
        server_name=server.name,
    )


CHECK = Check(
    "api_backlog",
    title="The JetStream API is backed up",
    fires_when=(
        "Warning: over 500 API requests stay queued on a server, from NATS 2.10.21; or its last meta "
        "snapshot took 5 s, which is only info after an hour"
    ),
    value_is="Queued requests",
    topic="servers",
    rank=56,
    per_cluster=judge,
    applies=applies,
    follows_from=("lost quorum",),
)

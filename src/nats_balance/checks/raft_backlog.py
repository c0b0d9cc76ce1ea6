"""A server does not keep up with the entries of its Raft groups."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import count, listing
from nats_balance.history.backlogs import LastingBacklog

REMEDY = (
    "Check that server's disk speed and CPU. If every member has the backlog, the stream gets more than "
    "they can store."
)
_ROUND_AND_READINGS_SECONDS = 300


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    history = context.history
    assert history
    backlogs = {server.name: history.backlogs.get(server.full_name) for server in cluster.ready}
    findings = [
        _finding(name, backlog.lasting, cluster)
        for name, backlog in backlogs.items()
        if backlog and backlog.lasting
    ]
    unread = [name for name, backlog in backlogs.items() if backlog is None]
    unknown = cluster.why_partial or (f"/raftz of {listing(unread)} gave no usable answer" if unread else "")
    sure = [name for name, backlog in backlogs.items() if backlog and not backlog.in_doubt]
    conclusive = not unknown and len(sure) == len(backlogs)
    return Verdict(findings, unknown, conclusive, sure_of_servers=sure)


def _finding(server: str, lasting: list[LastingBacklog], cluster: ClusterFacts) -> Finding:
    account, worst, growing = max(lasting, key=lambda each: (each.backlog.unapplied, each.backlog.queued))
    message = (
        f"{server} has a backlog that {'keeps growing' if growing else 'stays high'} in "
        f"{_group_name(account, worst.raft_group, cluster)}: {worst.unapplied:,} unapplied entries, and "
        f"{worst.queued:,} in a queue."
    )
    if len(lasting) > 1:
        message += f" It has one in {count(len(lasting) - 1, 'more group')}."
    weight = worst.unapplied + worst.queued
    return Finding(
        severity="warning", message=message, remedy=REMEDY, weight=weight, value=weight, server_name=server
    )


def _group_name(account: str, raft_group: str, cluster: ClusterFacts) -> str:
    if not account:
        return "the meta group"
    for cohort in cluster.replicated():
        for group in cohort.groups:
            if group.raft_group == raft_group and group.asset.account == account:
                return f"{group.asset.kind} {group.asset}"
    return f"Raft group {raft_group} of account {account}"


CHECK = Check(
    "raft_backlog",
    title="A server is behind with its Raft groups",
    fires_when=(
        "Warning: in any group, a member has over 100 unapplied entries or 1,000 in a queue at 3 readings "
        "in a row, or a backlog above a fifth of that has grown over 5. From NATS 2.10.17"
    ),
    value_is="Entries that wait",
    topic="servers",
    rank=54,
    per_cluster=judge,
    needs_history=True,
    memory=lambda _: _ROUND_AND_READINGS_SECONDS,
    needs_pages=("raftz",),
    follows_from=("lost quorum",),
)

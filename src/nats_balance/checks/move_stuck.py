"""A stream is moving, and makes no progress."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import about, why_groups_may_hide
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.checks.origins import absence_of, origins_if_all
from nats_balance.common.shell import runbook
from nats_balance.common.text import size, span
from nats_balance.history.moves import bytes_left

REMEDY = (
    "Check that the new server is up, and read its log. Do not cancel the move or remove a peer before you "
    f"have read {runbook('move_stuck')}."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    assert context.history
    findings = []
    moving = cluster.own(context.domain.moving_streams)
    for stream in moving:
        status = context.history.moves.under_way[stream.asset]
        if stream.move and status.idle_seconds >= context.settings.move_stuck.after:
            words = (
                f"is moving{stream.move.in_words} and has made no progress for "
                f"{span(status.idle_seconds)}, with {size(bytes_left(stream))} left to copy"
            )
            servers = {*stream.members, *stream.move.arriving}.intersection(context.domain.not_ready)
            origins = origins_if_all(absence_of(name, context.domain) for name in sorted(servers))
            findings.append(
                about(stream.asset, "warning", words, REMEDY, explained_by=origins, value=status.idle_seconds)
            )
    return Verdict(findings, why_groups_may_hide(cluster, context.domain.unnamed))


CHECK = Check(
    "move_stuck",
    title="A stream's move makes no progress",
    fires_when="Warning: a stream is moving and has made no progress for 10 minutes",
    value_is="Seconds without progress",
    topic="groups",
    rank=53,
    per_cluster=judge,
    needs_history=True,
    memory=lambda settings: settings.move_stuck.after,
)

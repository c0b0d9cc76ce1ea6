"""A stream's leader also leads most of its consumers."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict

REMEDY = (
    "`nats-balance plan` lists the consumer step-downs that spread them, and `nats-balance apply` makes them."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    settings = context.settings.leader_colocation
    return Verdict(
        [
            Finding(
                severity="warning" if item.consumers >= settings.warning_consumers else "info",
                message=(
                    f"{item.leader} leads stream {item.stream} and {item.shared:,} of its "
                    f"{item.consumers:,} replicated consumers ({item.ratio:.0%})."
                ),
                remedy=REMEDY,
                weight=item.shared,
                value=item.ratio,
                account=item.stream.account,
                stream=item.stream.stream,
            )
            for item in cluster.balance.colocations
            if item.ratio > settings.threshold
        ],
        cluster.why_leaders_are_unknown,
    )


CHECK = Check(
    "leader_colocation",
    title="A stream and its consumers share a leader",
    fires_when=(
        "A stream's leader also leads over half of its replicated consumers: info from 3 consumers, "
        "warning from 10"
    ),
    value_is="Part of the consumers",
    topic="balance",
    rank=95,
    per_cluster=judge,
)

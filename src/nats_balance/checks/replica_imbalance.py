"""A server holds far more or far fewer stream replicas than the mean."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.placement import placement_rules
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.text import count

REMEDY = "`nats-balance plan` advises which streams to move, and how many bytes that copies."
FORCED_REMEDY = (
    "Where it is forced, no move helps. Give each zone or tag the same "
    "number of servers, or loosen the placement."
)


def why_forced(best_ratio: float) -> str:
    return f" Forced by zones or tags: the best placement gives {best_ratio:.2f}x."


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    settings = context.settings.replica_imbalance
    held = {server.name: server.replicas["stream"] for server in cluster.members}
    outliers = {
        name: r
        for name, r in cluster.balance.replica_skew["stream"].items()
        if not settings.low <= r <= settings.high
    }
    if not outliers or len(held) < settings.min_servers or max(held.values()) < settings.min_replicas:
        return Verdict()
    best = placement_rules(cluster).best_skew(lambda *_: 1)
    findings = []
    for name, ratio in outliers.items():
        # Forced: the best placement is over the same line, and this one is not much worse than that.
        if ratio > settings.high:
            forced = best[name] > settings.high and ratio <= best[name] * settings.high
        else:
            forced = best[name] < settings.low and ratio >= best[name] * settings.low
        message = (
            f"{name} holds {count(held[name], 'stream replica')}, {ratio:.2f}x the "
            f"mean of {sum(held.values()) / len(held):,.1f}."
        )
        message += why_forced(best[name]) if forced else ""
        findings.append(
            Finding(
                severity="info" if forced else "warning",
                message=message,
                remedy=FORCED_REMEDY if forced else REMEDY,
                weight=abs(ratio - 1),
                forced=forced,
                server_name=name,
                kind="stream",
            )
        )
    return Verdict(findings)


CHECK = Check("replica_imbalance", per_cluster=judge)

"""A server holds far more or far fewer stream replicas than the mean."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.placement import placement_rules
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.shell import command
from nats_balance.common.text import count

REMEDY = "`nats-balance plan --move-streams` shows what to move, and apply with the same flag moves it."
FORCED_REMEDY = "No move helps. Give each zone or tag the same number of servers, or loosen the placement."


def why_forced(best_ratio: float) -> str:
    return f" Zones or tags force this, since the best placement gives {best_ratio:.2f}x."


def _for_an_empty_server(name: str) -> str:
    return (
        f"If it was emptied to be retired, {command('can-remove', '--server', name)} says whether it can go. "
        f"If it is to stay, {REMEDY}"
    )


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    settings = context.settings.replica_imbalance
    held = {server.name: server.replicas["stream"] for server in cluster.balanced}
    outliers = {
        name: r
        for name, r in cluster.balance.replica_skew["stream"].items()
        if not settings.low <= r <= settings.high
    }
    if not outliers or len(held) < settings.min_servers or max(held.values()) < settings.min_replicas:
        return Verdict()
    best = cluster.until_next_full_poll(
        "best skew of replicas", lambda: placement_rules(cluster).best_skew(lambda *_: 1)
    )
    findings = []
    for name, ratio in outliers.items():
        # Forced: the best placement is over the same line, and this one is not much worse than that.
        if ratio > settings.high:
            forced = best[name] > settings.high and ratio <= best[name] * settings.high
        else:
            forced = best[name] < settings.low and ratio >= best[name] * settings.low
        mean = sum(held.values()) / len(held)
        message = f"{name} holds {count(held[name], 'stream replica')}, {ratio:.2f}x the mean of {mean:,.1f}."
        if forced:
            message += why_forced(best[name])
        findings.append(
            Finding(
                severity="info" if forced else "warning",
                message=message,
                remedy=FORCED_REMEDY if forced else REMEDY if held[name] else _for_an_empty_server(name),
                weight=abs(ratio - 1),
                value=ratio,
                forced=forced,
                server_name=name,
                kind="stream",
            )
        )
    return Verdict(findings)


CHECK = Check(
    "replica_imbalance",
    title="Replicas are uneven",
    fires_when=(
        "Warning: stream replicas over 1.5x or under 0.5x the mean, with 3 or more servers and 10 or "
        "more on the fullest"
    ),
    value_is="Times the mean",
    topic="balance",
    rank=85,
    per_cluster=judge,
    has_move_advice=True,
)

"""A server leads far more or far less than its fair share."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import count

REMEDY = (
    "`nats-balance plan` lists the fewest step-downs that even this out, and `nats-balance apply` makes "
    "them. If a server with few streams stays short of consumers, move more streams to it."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    settings, findings = context.settings.leader_imbalance, []
    for kind, spread in cluster.balance.leaders.items():
        ratios = {server: float(spread.led[server] / fair) for server, fair in spread.fair.items() if fair}
        outliers = {
            server: ratio for server, ratio in ratios.items() if not settings.low <= ratio <= settings.high
        }
        if not outliers or (moves := spread.moves_to_even()) < settings.min_moves:
            continue
        for server, ratio in outliers.items():
            message = (
                f"{server} leads {count(spread.led[server], kind)}, {ratio:.2f}x its fair share of "
                f"{float(spread.fair[server]):,.1f}. Evening out the {count(spread.led.total(), kind)} takes "
                f"{count(moves, 'step-down')}."
            )
            findings.append(
                Finding(
                    severity="warning",
                    message=message,
                    remedy=REMEDY,
                    weight=abs(ratio - 1),
                    value=ratio,
                    server_name=server,
                    kind=kind,
                )
            )
    return Verdict(findings, cluster.why_leaders_are_unknown)


CHECK = Check(
    "leader_imbalance",
    title="Leaders are uneven",
    fires_when=(
        "Warning: a server leads over 1.5x or under 0.5x its fair share of one kind, and evening out "
        "takes 5 or more step-downs"
    ),
    value_is="Times the fair share",
    topic="balance",
    rank=90,
    per_cluster=judge,
    marks_bars=True,
)

"""A server leads far more or far less than its fair share."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.text import count

REMEDY = (
    "`nats-balance plan` lists the fewest step-downs that even this out, and `nats-balance apply` makes them."
)
CONSUMER_REMEDY = (
    "`nats-balance plan` and `apply` even out consumers, but keep most off their stream's leader. "
    "If a server with few streams stays short, move more streams to it."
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
                f"{server} leads {spread.led[server]:,} of "
                f"{count(spread.led.total(), kind)}, {ratio:.2f}x its fair share "
                f"of {float(spread.fair[server]):,.1f}. Evening out takes {count(moves, 'step-down')}."
            )
            findings.append(
                Finding(
                    severity="warning",
                    message=message,
                    remedy=CONSUMER_REMEDY if kind == "consumer" else REMEDY,
                    weight=abs(ratio - 1),
                    server_name=server,
                    kind=kind,
                )
            )
    return Verdict(findings)


CHECK = Check("leader_imbalance", per_cluster=judge)

"""A server leads far more messages than the others."""

from collections.abc import Mapping

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.hot_groups import hot_groups, spreader_of
from nats_balance.analysis.load import cuts_by_rank, hottest_group, led_rates, too_busy
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import per_second
from nats_balance.model.snapshot import Asset

REMEDY = "`nats-balance plan --by load` shows the step-downs that spread it, and apply makes them."
FORCED_REMEDY = (
    "Step-downs cannot help much. Split the busiest stream, or move streams: "
    "`nats-balance plan --by load --move-streams` shows which."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    assert context.history
    settings, rates = context.settings.load_imbalance, context.history.rates
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    unknown = cluster.why_leaders_are_unknown
    if rates.seconds < settings.window:
        return Verdict(unknown=unknown, conclusive=False)
    return Verdict(findings_at(cluster, rates.smoothed), unknown)


def findings_at(cluster: ClusterFacts, rates: Mapping[Asset, float]) -> list[Finding]:
    settings, everyone = cluster.settings.load_imbalance, led_rates(cluster, rates)
    loads = {server.name: everyone[server.name] for server in cluster.balanced}
    mean = sum(loads.values()) / len(loads)
    if not (overloaded := too_busy(loads, settings)):
        return []
    spreader = spreader_of(cluster, rates, hot_groups(cluster, rates), {})
    spreader.spread()
    cuts, findings = cuts_by_rank(loads, spreader.loads), []
    for name in overloaded:
        forced = cuts[name] < settings.min_gain
        findings.append(
            Finding(
                severity="info" if forced else "warning",
                message=(
                    f"{name} leads {loads[name]:,.0f} messages a second, {loads[name] / mean:.1f}x the mean. "
                    f"{_hottest(cluster, rates, name)} Step-downs could cut its load by "
                    f"{max(0, cuts[name]):.0%}."
                ),
                remedy=FORCED_REMEDY if forced else REMEDY,
                weight=loads[name] / mean,
                value=loads[name] / mean,
                forced=forced,
                server_name=name,
            )
        )
    return findings


def _hottest(cluster: ClusterFacts, rates: Mapping[Asset, float], server: str) -> str:
    rate, asset = hottest_group(cluster, rates, server)
    return f"Its busiest is {asset.kind} {asset}, at {per_second(rate)}."


CHECK = Check(
    "load_imbalance",
    title="Load is uneven",
    fires_when=(
        "Warning: over 5 minutes, a server leads over 1.5x the mean message rate and 100 a second or more, "
        "and step-downs could cut that by a fifth. Info where they cannot"
    ),
    value_is="Times the mean",
    topic="balance",
    rank=89,
    per_cluster=judge,
    needs_history=True,
    memory=lambda settings: settings.load_imbalance.window,
    marks_bars=True,
)

"""A server leads far more or far less than its fair share."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.leader_choice import choose_leaders
from nats_balance.analysis.leaders import LeaderSpread
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import count
from nats_balance.config.checks import LeaderImbalance
from nats_balance.model.snapshot import ASSET_KINDS, Kind

REMEDY = (
    "`nats-balance plan` lists the fewest step-downs that even this out, and `nats-balance apply` makes them."
)
_HELD = "`apply` leaves that, because it keeps most of a stream's consumers off the stream's own leader."
_REMEDY_IF_HELD = (
    "Nothing is needed while the servers cope. Otherwise move streams that have consumers to the servers "
    "that lead fewest, or exempt some streams from that rule with checks.leader_colocation.exempt."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    settings, leaders = context.settings.leader_imbalance, cluster.balance.leaders
    streams, consumers = (_findings(kind, leaders[kind], settings) for kind in ASSET_KINDS)
    # Planning is costly. While the streams are uneven too, `apply` has work to do in any case.
    if consumers and not streams and _is_held_by_colocation(cluster, settings):
        consumers = _findings("consumer", leaders["consumer"], settings, is_held=True)
    return Verdict([*streams, *consumers], cluster.why_leaders_are_unknown)


def _findings(
    kind: Kind, spread: LeaderSpread, settings: LeaderImbalance, is_held: bool = False
) -> list[Finding]:
    ratios = {server: float(spread.led[server] / fair) for server, fair in spread.fair.items() if fair}
    outliers = {
        server: ratio for server, ratio in ratios.items() if not settings.low <= ratio <= settings.high
    }
    if not outliers or (moves := spread.moves_to_even()) < settings.min_moves:
        return []
    way_out = f"Evening out the {count(spread.led.total(), kind)} takes {count(moves, 'step-down')}."
    return [
        Finding(
            severity="info" if is_held else "warning",
            message=(
                f"{server} leads {count(spread.led[server], kind)}, {ratio:.2f}x its fair share of "
                f"{float(spread.fair[server]):,.1f}. {_HELD if is_held else way_out}"
            ),
            remedy=_REMEDY_IF_HELD if is_held else REMEDY,
            weight=abs(ratio - 1),
            value=ratio,
            server_name=server,
            kind=kind,
        )
        for server, ratio in outliers.items()
    ]


def _is_held_by_colocation(cluster: ClusterFacts, settings: LeaderImbalance) -> bool:
    """Whether a plan would hardly move a consumer, because it keeps them off their streams' leaders."""
    has_limits = (
        cluster.settings.leader_colocation.enabled and cluster.balance and cluster.balance.colocations
    )
    if not has_limits or any(cohort.state != "healthy" for cohort in cluster.replicated()):
        return False
    planned = choose_leaders(cluster, drained=())
    groups = (group for cohort in cluster.replicated("consumer") for group in cohort.groups)
    return (
        sum(planned.get(group.asset, group.leader) != group.leader for group in groups) < settings.min_moves
    )


CHECK = Check(
    "leader_imbalance",
    title="Leaders are uneven",
    fires_when=(
        "Warning: a server leads over 1.5x or under 0.5x its fair share of one kind, and evening out "
        "takes 5 or more step-downs. Info if the limit on co-location keeps the consumers uneven"
    ),
    value_is="Times the fair share",
    topic="balance",
    rank=90,
    per_cluster=judge,
    marks_bars=True,
)

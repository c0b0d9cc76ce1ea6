"""A server stores far more than the others."""

import statistics

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.placement import placement_rules
from nats_balance.analysis.skew import fill_skew
from nats_balance.checks.model import Check, Context, Finding, Origin, Verdict
from nats_balance.checks.replica_imbalance import FORCED_REMEDY, REMEDY, why_forced
from nats_balance.common.text import size
from nats_balance.config.checks import StorageSkew
from nats_balance.model.snapshot import STORAGES, Group, Storage

ONE_STREAM_REMEDY = (
    "No move helps, because it would only shift the skew. Tighten that stream's retention, or split it."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.balance:
        return Verdict(unknown=cluster.why_partial)
    skews = cluster.balance.storage_skew
    return Verdict(
        [
            f
            for storage in STORAGES
            for f in _judge_storage(cluster, storage, skews[storage], context.settings.storage_skew)
        ]
    )


def _judge_storage(
    cluster: ClusterFacts, storage: Storage, by_bytes: dict[str, float], settings: StorageSkew
) -> list[Finding]:
    by_fill = fill_skew(cluster.balanced, storage)
    ratios = by_fill or by_bytes
    used = {server.name: server.storage[storage].used for server in cluster.balanced}
    outliers = [
        name
        for name in used
        if used[name] >= settings.min_bytes and ratios[name] > min(settings.info, settings.warning)
    ]
    if not outliers:
        return []
    best = cluster.until_next_full_poll(
        f"best skew of {storage} storage", lambda: _best_skew(cluster, storage)
    )
    findings = []
    for name in outliers:
        ratio = ratios[name]
        warns = ratio > settings.warning
        forced = (
            best[name] > (settings.warning if warns else settings.info)
            and ratio <= best[name] * settings.info
        )
        measure = "; as a part of its limit, that is" if by_fill else ","
        message = f"{name} uses {size(used[name])} of {storage} storage{measure} {ratio:.2f}x the mean."
        remedy = FORCED_REMEDY if forced else REMEDY
        if forced:
            message += why_forced(best[name])
        elif stream := _stream_that_is_the_skew(cluster, name, storage, settings):
            forced, remedy = True, ONE_STREAM_REMEDY
            message += (
                f" Stream {stream.asset} alone has {size(stream.bytes)}, and would be a skew on any server."
            )
        findings.append(
            Finding(
                severity="warning" if warns and not forced else "info",
                message=message,
                remedy=remedy,
                weight=ratio,
                value=ratio,
                forced=forced,
                explained_by=(Origin("storage_pressure", name),),
                server_name=name,
                storage=storage,
            )
        )
    return findings


def _stream_that_is_the_skew(
    cluster: ClusterFacts, name: str, storage: Storage, settings: StorageSkew
) -> Group | None:
    """Return its largest stream, if that is most of what it stores, and would be a skew anywhere."""
    in_memory = {config.asset for config in cluster.stream_configs if config.storage == "memory"}
    cohorts = (own for own in cluster.cohorts if own.kind == "stream" and name in own.members)
    streams = (own for c in cohorts for own in c.groups if (own.asset in in_memory) == (storage == "memory"))
    largest = max(streams, key=lambda stream: stream.bytes, default=None)
    # Where limits differ, a larger server may have room for it.
    if largest is None or fill_skew(cluster.balanced, storage):
        return None
    used = {server.name: server.storage[storage].used for server in cluster.balanced}
    is_a_skew = largest.bytes > settings.info * statistics.fmean(used.values())
    return largest if is_a_skew and used[name] <= largest.bytes * settings.info else None


def _best_skew(cluster: ClusterFacts, storage: Storage) -> dict[str, float]:
    return placement_rules(cluster).best_skew(
        lambda group, config: group.bytes if config.storage == storage else 0
    )


CHECK = Check(
    "storage_skew",
    title="Storage is uneven",
    fires_when=(
        "With 1 GiB or more in use: info over 1.5x the mean, warning over 2x. Where limits differ, the "
        "part of the limit in use is judged"
    ),
    value_is="Times the mean",
    topic="balance",
    rank=80,
    per_cluster=judge,
    has_move_advice=True,
    marks_bars=True,
)

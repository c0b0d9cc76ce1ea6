"""One copy differs from the others in a way that catching up will not fix."""

from msgspec import UNSET

from nats_balance.analysis.causes import kind_of
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.outage import groups_in
from nats_balance.checks.groups import (
    about,
    fully_judged_servers,
    one_for_each_label_set,
    symptoms_in,
    why_health_is_unknown,
    why_unconfirmed,
)
from nats_balance.checks.model import Check, Context, Finding, Severity, Verdict
from nats_balance.checks.origins import full_store_of, origins_if_all
from nats_balance.checks.remedies import DAMAGE_GUIDE, REMEDIES, STRAY
from nats_balance.model.snapshot import Fault
from nats_balance.reconcile.damaged_copies import asset_of

_WORDS = {
    "diverged": "has a damaged copy on {}",
    "stalled": "has a copy on {} that has stalled",
    "surplus": "has a copy on {} that holds messages which the others do not",
    "keeps_acked": "has a copy on {} that keeps messages which every consumer has acknowledged",
}
KEEPS_ACKED = (
    "No needed message is at risk, so it blocks no restart: finish any upgrade first. If it is still there "
    "then, purge the stream up to its consumers' ack floor."
)
ONLY_COPY = (
    "It has no other copy, so restore those messages from a backup or publish them again. Do not move or "
    f"scale it before that. {DAMAGE_GUIDE} says how to end the warning."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    if not cluster.clustered:
        return Verdict(_in_unreplicated_streams(context, cluster))
    findings = [
        about(
            group.asset,
            _severity(fault, context),
            _described(fault),
            _remedy(fault),
            fault.server,
            origins_if_all([full_store_of(fault.server, context)] if fault.kind == "stalled" else []),
        )
        for cohort in cluster.replicated()
        for fault in cohort.sample.faults
        if fault.kind in _WORDS
        for group in cohort.groups
    ]
    findings += _in_unreplicated_streams(context, cluster)
    strays = symptoms_in(context, cluster, "stray")
    findings += [
        about(
            stray.asset, "warning", f"has a stray copy on {stray.server}: {stray.detail}", STRAY, stray.server
        )
        for stray in strays
        if stray.confirmed
    ]
    unknown = why_health_is_unknown(cluster, context.domain.unnamed) or why_unconfirmed(strays)
    if any(cohort.state == "leaderless" for cohort in cluster.replicated()):
        unknown = "copies are compared with their leader's, and some groups have none"
    return Verdict(
        one_for_each_label_set(findings),
        unknown or cluster.why_partial,
        sure_of_servers=fully_judged_servers(cluster) - {own.server for own in strays if not own.confirmed},
    )


def _in_unreplicated_streams(context: Context, cluster: ClusterFacts) -> list[Finding]:
    damaged = {asset_of(own): own.damaged for own in context.snapshot.verifications or () if own.damaged}
    streams = (
        groups_in(c for c in cluster.cohorts if c.kind == "stream" and not c.replicated) if damaged else ()
    )
    return [
        about(
            own.asset,
            "warning",
            f"has a damaged copy on {copy.server}: it {copy.reason}",
            ONLY_COPY,
            copy.server,
        )
        for own in streams
        for copy in damaged.get(own.asset, ())
    ]


def _severity(fault: Fault, context: Context) -> Severity:
    """Until an upgrade from NATS 2.10 has ended, acknowledged messages would only pile up again."""
    return "info" if fault.kind == "keeps_acked" and context.domain.is_upgrading_from_2_10 else "warning"


def _described(fault: Fault) -> str:
    first_word, _, rest = fault.detail.partition(" ")
    detail = f"it {rest}" if first_word == fault.server else fault.detail
    words = f"{_WORDS[fault.kind].format(fault.server)}: {detail}"
    if fault.sourced_by:
        words += (
            f". Stream {fault.sourced_by} sources from it, and before NATS 2.14 that removes the messages of "
            "an interest stream from its leader alone"
        )
    return words


def _remedy(fault: Fault) -> str:
    kind = kind_of(fault)
    return REMEDIES[kind] if kind else KEEPS_ACKED


CHECK = Check(
    "replica_diverged",
    title="A copy differs from the others",
    fires_when=(
        "Warning: one server's copy lacks messages, holds others, is in another Raft group, has stalled, or "
        "is not assigned to it. With `verify.enabled`, also what reading the messages has found. "
        "Info: a copy keeps acknowledged messages during an upgrade from NATS 2.10"
    ),
    topic="groups",
    rank=40,
    per_cluster=judge,
    needs_pages=("jsz",),
    standalone=True,
    applies=lambda context: context.domain.record.clustered or context.snapshot.verifications is not UNSET,
)

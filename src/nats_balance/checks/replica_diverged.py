"""One copy differs from the others in a way that catching up will not fix."""

from nats_balance.analysis.causes import kind_of
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import (
    about,
    fully_judged_servers,
    one_for_each_label_set,
    symptoms_in,
    why_health_is_unknown,
    why_unconfirmed,
)
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.checks.remedies import REMEDIES
from nats_balance.model.snapshot import Fault

_WORDS = {
    "diverged": "has a damaged copy on {}",
    "stalled": "has a copy on {} that has stalled",
    "surplus": "has a copy on {} that holds what the others do not",
    "keeps_acked": "has a copy on {} that keeps messages which every consumer has acknowledged",
}
KEEPS_ACKED = (
    "No needed message is at risk, so it blocks no restart: finish any upgrade first. If it is still there "
    "then, purge the stream up to its consumers' ack floor, as the runbook shows."
)
STRAY = (
    "No client can reach that copy, and its server may delete it. Save its folder if you need the messages, "
    "and then remove it as the runbook shows."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    findings = [
        about(group.asset, "warning", _described(fault), _remedy(fault), fault.server)
        for cohort in cluster.replicated()
        for fault in cohort.sample.faults
        if fault.kind in _WORDS
        for group in cohort.groups
    ]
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


def _described(fault: Fault) -> str:
    words = f"{_WORDS[fault.kind].format(fault.server)}: {fault.detail}"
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
        "is not assigned to it"
    ),
    topic="groups",
    rank=40,
    per_cluster=judge,
    needs_pages=("jsz",),
)

"""One copy differs from the others in a way that catching up will not fix."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import (
    about,
    fully_judged_servers,
    one_for_each_label_set,
    why_health_is_unknown,
)
from nats_balance.checks.model import Check, Context, Verdict

_WORDS = {
    "diverged": "has a damaged copy on {}",
    "stalled": "has a copy on {} that has stalled",
    "surplus": "has a copy on {} that holds what the others do not",
}
_REMEDIES = {
    "diverged": "Rebuild that copy from the others, as the runbook shows. Restart no other member first.",
    "stalled": (
        "The server is up. Free its disk or fix the error in its log, and restart it. If the copy stays "
        "short, rebuild it."
    ),
    "surplus": (
        "Find out which copy is right before you repair any: that one may hold the only copy of some "
        "messages."
    ),
}


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    findings = []
    for cohort in cluster.replicated():
        for fault in cohort.sample.faults:
            if fault.kind in _WORDS:
                words = f"{_WORDS[fault.kind].format(fault.server)}: {fault.detail}"
                findings += [
                    about(group.asset, "warning", words, _REMEDIES[fault.kind], fault.server)
                    for group in cohort.groups
                ]
    unknown = why_health_is_unknown(cluster, context.domain.unnamed)
    if any(cohort.state == "leaderless" for cohort in cluster.replicated()):
        unknown = "copies are compared with their leader's, and some groups have none"
    return Verdict(
        one_for_each_label_set(findings),
        unknown or cluster.why_partial,
        sure_of_servers=fully_judged_servers(cluster),
    )


CHECK = Check(
    "replica_diverged",
    title="A copy differs from the others",
    fires_when=(
        "Warning: one server's copy lacks messages, holds others, is in another Raft group, or has stalled"
    ),
    topic="groups",
    rank=40,
    per_cluster=judge,
    needs_pages=("jsz",),
)

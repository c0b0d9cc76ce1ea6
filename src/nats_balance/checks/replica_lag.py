"""A replica is far behind its leader."""

from nats_balance.analysis.causes import causes_in
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import (
    GroupFault,
    findings_by_stream,
    fully_judged_servers,
    why_health_is_unknown,
)
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.checks.origins import origin_of, origins_if_all

REMEDY = (
    "If the lag does not shrink, check that server's disk speed, free space "
    "and network: a full follower stalls in silence."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    # A server that is down has its own findings, and its lag says only how busy a stream is.
    up = cluster.ready_names

    def furthest(cohort: Cohort) -> tuple[int, str]:
        lags = [(replica.lag, replica.server) for replica in cohort.sample.replicas]
        lags += [(fault.behind, fault.server) for fault in cohort.sample.faults]
        judged = up - cohort.filling
        return max(((lag, server) for lag, server in lags if server in judged), default=(0, ""))

    faults = []
    for cohort in cluster.replicated():
        lag, server = furthest(cohort)
        if lag > context.settings.replica_lag.max_operations:
            words = f"has a replica on {server} that is {lag:,} operations behind"
            causes = [own for own in causes_in(cohort, context.domain) if own.server == server]
            origins = origins_if_all(origin_of(own, context) for own in causes if own.kind != "behind")
            faults.append(GroupFault(cohort, "warning", words, REMEDY, lag, server, origins, value=lag))
    unknown = why_health_is_unknown(cluster, context.domain.unnamed)
    return Verdict(
        findings_by_stream(faults),
        unknown,
        # Only a leader measures lag.
        conclusive=not unknown and all(cohort.leader for cohort in cluster.replicated()),
        sure_of_servers=fully_judged_servers(cluster),
    )


CHECK = Check(
    "replica_lag",
    title="A replica is far behind",
    fires_when="Warning: a server that is up is over 1,000 operations behind",
    value_is="Operations behind",
    topic="groups",
    rank=52,
    per_cluster=judge,
    follows_from=("lost quorum", "lost peer"),
)

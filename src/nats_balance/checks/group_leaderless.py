"""A stream or consumer has no leader."""

from nats_balance.analysis.causes import causes_in
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import GroupFault, findings_by_stream, sees_every_group, why_groups_may_hide
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.checks.origins import absence_of, origin_of, origins_if_all
from nats_balance.checks.remedies import REMEDIES
from nats_balance.common.text import listing

REMEDY = "An election takes seconds. If this lasts, bring back a majority of the group's servers."


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    def described(cohort: Cohort) -> GroupFault:
        away = [member for member in cohort.members if member not in cluster.ready_names]
        words = f"has no leader among {listing(cohort.members)}"
        if away:
            words += f", and there is no data from {listing(away)}"
        remedy = REMEDY
        if causes := causes_in(cohort, context.domain):
            words += f", and is not running on {listing(sorted(cohort.not_running))}"
            remedy = REMEDIES[causes[0].kind]
        streams_first = 1 if cohort.kind == "stream" else 0
        # One missing server explains only the loss of a pair.
        culprit = away[0] if len(away) == 1 and len(cohort.members) == 2 else None
        origins = [absence_of(name, context.domain) for name in away]
        origins += [origin_of(cause, context) for cause in causes]
        return GroupFault(cohort, "critical", words, remedy, streams_first, culprit, origins_if_all(origins))

    return Verdict(
        findings_by_stream(
            described(cohort)
            for cohort in cluster.cohorts
            # An R1 stream needs a leader too, while it is moving.
            if (cohort.replicated or len(cohort.members) > 1) and cohort.state == "leaderless"
        ),
        why_groups_may_hide(cluster, context.domain.unnamed),
        conclusive=sees_every_group(context, cluster),
    )


CHECK = Check(
    "group_leaderless",
    title="A group has no leader",
    fires_when="Critical. A group under 10 s old is still having its first election",
    topic="groups",
    rank=22,
    per_cluster=judge,
    follows_from=("lost quorum",),
)

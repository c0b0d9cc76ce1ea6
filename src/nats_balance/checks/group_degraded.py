"""A stream or consumer has fewer healthy members than it should."""

from nats_balance.analysis.causes import Cause, CauseKind, causes_in, why_short
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.checks.groups import (
    GroupFault,
    findings_by_stream,
    fully_judged_servers,
    sees_every_group,
    why_health_is_unknown,
)
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.checks.origins import origin_of, origins_if_all
from nats_balance.checks.remedies import REMEDIES
from nats_balance.common.text import listing
from nats_balance.model.snapshot import quorum

_DIFFERS = "has a copy on {server} that differs from the others"
_MEMBER_LEFT_OUT = "has a member that Raft does not count, so it may elect no leader when a server stops"
_REPAIR_UNFINISHED = "is in a repair that has not ended, so some of its consumers may have fewer replicas"
_WORDS: dict[CauseKind, str] = {
    "down": "has lost its replica on {server}",
    "behind": "has a copy on {server} that is still catching up",
    "out_of_touch": "has a replica on {server} that runs, and is out of touch with its leader",
    "stalled": "has a copy on {server} that has stalled ({detail})",
    "not_running": "is not running on {server}",
    "expired": "is not running on {server}, because its account has expired",
    "diverged": _DIFFERS,
    "surplus": _DIFFERS,
    "only_copy": _DIFFERS,
    "may_keep_acked": _DIFFERS,
    "sourced": _DIFFERS,
    "cut_off": "has a replica on {server} that cannot reach every other member",
    "dropped": "has fewer members than it is configured for",
    "in_repair": "has fewer replicas, because a repair is under way or was interrupted",
}


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    degraded = [cohort for cohort in cluster.replicated() if cohort.state == "degraded"]
    faults = [
        _described(cohort, cause, context) for cohort in degraded for cause in _causes(cohort, context.domain)
    ]
    faults += [_with_stale_peer(cohort) for cohort in cluster.replicated() if cohort.sample.raft_size]
    # While a copy is being filled, Raft may rightly not count it yet.
    faults += [
        GroupFault(cohort, "warning", _MEMBER_LEFT_OUT, REMEDIES["uncounted_peer"], weight=1)
        for cohort in cluster.replicated()
        if cohort.undercounting and cohort.state == "healthy"
    ]
    faults += [
        GroupFault(cohort, "warning", _REPAIR_UNFINISHED, REMEDIES["in_repair"], weight=0)
        for cohort in cluster.replicated("stream")
        if cohort.sample.in_repair and len(cohort.members) >= cohort.size
    ]
    return Verdict(
        findings_by_stream(faults),
        why_health_is_unknown(cluster, context.domain.unnamed),
        conclusive=sees_every_group(context, cluster)
        and all(cohort.state in ("healthy", "moving", "degraded") for cohort in cluster.replicated()),
        sure_of_servers=fully_judged_servers(cluster),
    )


def _with_stale_peer(cohort: Cohort) -> GroupFault:
    needed, members = quorum(cohort.voters), len(cohort.members)
    effect = f"its quorum is {needed} of its {members} members"
    if needed == members == 2:
        effect = "it may elect no leader after a restart"
    words = f"still counts a member that has left, so {effect}"
    return GroupFault(cohort, "warning", words, REMEDIES["stale_peer"], weight=1)


def _described(cohort: Cohort, cause: Cause, context: Context) -> GroupFault:
    healthy = sorted(cohort.healthy or ())
    verb = "are" if len(healthy) > 1 else "is"
    words = _WORDS[cause.kind].format(server=cause.server, detail=cause.fault.detail if cause.fault else "")
    words += f"; {listing(healthy) or 'no replica'} {verb} healthy"
    if len(healthy) + len(cohort.unsure) < quorum(cohort.voters):
        words += ". That is short of a quorum"
    streams_first = 0.5 if cohort.kind == "stream" else 0
    weight = cohort.size - len(healthy) + streams_first
    origins = origins_if_all([origin_of(cause, context)])
    return GroupFault(
        cohort, "warning", words, REMEDIES[cause.kind], weight, cause.server, origins, len(healthy)
    )


def _causes(cohort: Cohort, domain: DomainFacts) -> list[Cause]:
    causes = [own for own in causes_in(cohort, domain) if own.server not in cohort.filling]
    is_left_short = cohort.sample.in_repair and len(cohort.members) < cohort.size
    return [*causes, why_short(cohort)] if is_left_short or not causes else causes


CHECK = Check(
    "group_degraded",
    title="A group is short of healthy replicas",
    fires_when="Warning: fewer healthy members than it should have, or Raft counts too many or too few",
    value_is="Healthy replicas",
    topic="groups",
    rank=50,
    per_cluster=judge,
    follows_from=("lost quorum", "lost peer"),
)

"""The meta group has no leader."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict
from nats_balance.model.snapshot import quorum

REMEDY = (
    "An election takes seconds. If this lasts, bring back enough servers "
    "for a quorum, and check the routes between them."
)
ROUTE_LIST = (
    "Unless servers are down, look at the route list: before a first leader each entry counts as a member, "
    "so no server may stand in it twice. Otherwise the group has stale peers."
)


def judge(context: Context) -> Verdict:
    meta = context.domain.meta
    if not meta:
        return Verdict(unknown=NO_META)
    if meta.leader:
        return Verdict()
    ready = sum(server.state == "ready" for server in context.domain.members.values())
    message = (
        "The meta group has no leader, so no stream or consumer can be created, changed or deleted. "
        f"{ready} of {meta.size} members answer, and quorum is {quorum(meta.size)}."
    )
    if context.domain.expects_strangers:
        message += " Every connected server answers, and none knows of the others."
    remedy = ROUTE_LIST if context.domain.expects_strangers else REMEDY
    return Verdict([Finding(severity="critical", message=message, remedy=remedy)])


CHECK = Check(
    "meta_no_leader",
    title="The meta group has no leader",
    fires_when="Critical",
    topic="meta",
    rank=10,
    per_domain=judge,
)

"""The meta group has no leader."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict
from nats_balance.snapshot import quorum

REMEDY = (
    "An election takes seconds. If this lasts, bring back enough servers "
    "for a quorum, and check the routes between them."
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
    return Verdict([Finding(severity="critical", message=message, remedy=REMEDY)])


CHECK = Check("meta_no_leader", per_domain=judge)

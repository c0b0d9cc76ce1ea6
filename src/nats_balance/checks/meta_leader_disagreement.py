"""More than one server claims to lead the meta group."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict
from nats_balance.common.text import count, listing

REMEDY = (
    "Look for a network partition between them. A cut-off leader gives up within 20 s, "
    "so if this lasts, compare their /raftz and /routez."
)


def judge(context: Context) -> Verdict:
    if not context.domain.meta:
        return Verdict(unknown=NO_META)
    polls = context.history.disputed_polls.get(context.domain.name, 0) if context.history else 0
    if polls < context.settings.meta_leader_disagreement.polls:
        # A restart of the exporter begins the count again, and does not end a dispute.
        return Verdict(conclusive=not polls)
    message = (
        f"{listing(context.domain.record.claimants)} have each claimed to "
        f"lead the meta group for {count(polls, 'poll')}."
    )
    return Verdict([Finding(severity="critical", message=message, remedy=REMEDY)])


CHECK = Check(
    "meta_leader_disagreement",
    title="Two servers lead the meta group",
    fires_when="Critical: two servers claim to lead, on two polls running",
    topic="meta",
    rank=15,
    per_domain=judge,
    needs_history=True,
)

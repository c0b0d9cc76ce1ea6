"""More than one server claims to lead the meta group."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict
from nats_balance.common.text import count, listing

REMEDY = (
    "Look for a network partition between them. A cut-off leader gives up within 20 s, "
    "so if this lasts, compare their /raftz and /routez."
)


def applies(context: Context) -> bool:
    """Whether the polls were counted, or there is a dispute even so."""
    record = context.domain.record
    return context.history is not None or record.disputed_polls is not None or len(record.claimants) > 1


def judge(context: Context) -> Verdict:
    if not context.domain.meta:
        return Verdict(unknown=NO_META)
    polls = context.domain.record.disputed_polls
    if polls is None:
        return Verdict(unknown=f"{listing(context.domain.record.claimants)} each claimed to lead at one poll")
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
    applies=applies,
)

"""The meta group has fewer members than it should. Only a removal causes that, never a crash."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict
from nats_balance.common.text import count, span
from nats_balance.config.checks import Checks

REMEDY = (
    "If the removal was meant, set checks.meta_size_decreased.expected_peers to "
    "the new size. If not, add a server under a new name."
)


def applies(context: Context) -> bool:
    return context.history is not None or context.settings.meta_size_decreased.expected_peers is not None


def judge(context: Context) -> Verdict:
    meta, settings = context.domain.meta, context.settings.meta_size_decreased
    if not meta:
        return Verdict(unknown=NO_META)
    if settings.expected_peers:
        expected = settings.expected_peers
        message = f"The meta group has {count(meta.size, 'member')}, and expected_peers is {expected}."
    else:
        expected = context.history.largest_meta_size[context.domain.name] if context.history else 0
        message = (
            f"The meta group has shrunk from {expected} members to {meta.size}. "
            f"This is reported for {span(settings.window)}."
        )
    if meta.size >= expected:
        return Verdict()
    return Verdict([Finding(severity="critical", message=message, remedy=REMEDY, value=meta.size)])


def _memory(settings: Checks) -> float:
    return 0 if settings.meta_size_decreased.expected_peers else settings.meta_size_decreased.window


CHECK = Check(
    "meta_size_decreased",
    title="The meta group has shrunk",
    fires_when=(
        "Critical: fewer members than `expected_peers`, or without it, than earlier in the past hour"
    ),
    value_is="Members",
    topic="meta",
    rank=45,
    per_domain=judge,
    applies=applies,
    memory=_memory,
)

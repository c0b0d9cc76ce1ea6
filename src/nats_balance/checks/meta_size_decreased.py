"""The meta group has fewer members than it should. Only a removal causes that, never a crash."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Verdict, has_history
from nats_balance.text import count, span

REMEDY = (
    "If the removal was meant, set checks.meta_size_decreased.expected_peers to "
    "the new size. If not, add a server under a new name."
)


def applies(context: Context) -> bool:
    return has_history(context) or context.settings.meta_size_decreased.expected_peers is not None


def judge(context: Context) -> Verdict:
    meta, settings = context.domain.meta, context.settings.meta_size_decreased
    if not meta:
        return Verdict(unknown=NO_META)
    if settings.expected_peers:
        expected, since = settings.expected_peers, "are expected"
    else:
        expected = context.past.largest_meta_size[context.domain.name] if context.past else 0
        since = f"were seen in the last {span(settings.window)}"
    if meta.size >= expected:
        return Verdict()
    return Verdict(
        [
            Finding(
                severity="critical",
                message=f"The meta group has {count(meta.size, 'member')}; {expected} {since}.",
                remedy=REMEDY,
            )
        ]
    )


CHECK = Check("meta_size_decreased", per_domain=judge, applies=applies)

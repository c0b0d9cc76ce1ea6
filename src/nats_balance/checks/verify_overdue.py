"""A stream that can be verified has not been for a long time."""

from msgspec import UNSET

from nats_balance.checks.groups import about
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.common.text import span
from nats_balance.model.verification import Verification
from nats_balance.reconcile.damaged_copies import asset_of

REMEDY = (
    "Remove the cause that is named. If streams only wait for their turn, raise verify.rate or verify.every, "
    "or widen verify.window."
)


def judge(context: Context) -> Verdict:
    snapshot = context.snapshot
    overdue = [
        own for own in snapshot.verifications or () if own.is_overdue and own.domain == context.domain.name
    ]
    return Verdict(
        [
            about(
                asset_of(own),
                "warning",
                _described(own, snapshot.taken_at),
                REMEDY,
                value=own.age(snapshot.taken_at),
            )
            for own in overdue
        ]
    )


def _described(own: Verification, now: float) -> str:
    cause = own.reason if own.status == "unverified" else "it waits for its turn"
    return f"has not been verified for {span(own.age(now))}: {cause}"


CHECK = Check(
    "verify_overdue",
    title="A stream's verification is overdue",
    fires_when=(
        "Warning: a stream that can be verified has not been for twice `verify.every`. Only where "
        "`verify.enabled` is set"
    ),
    value_is="Seconds since verified",
    topic="groups",
    rank=95,
    per_domain=judge,
    standalone=True,
    needs_history=True,
    applies=lambda context: context.snapshot.verifications is not UNSET,
)

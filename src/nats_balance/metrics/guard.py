"""The metrics of `guard`, which is a process of its own."""

from nats_balance.metrics.family import Description

DECISIONS = Description(
    "guard_decisions_total",
    ("decision",),
    "The webhook's answers. A pod may go after `allowed`, `already_down`, `annotated` and `other_pod`. It is "
    "held after `unsafe`, `turn_taken` and `unknown`. Any answer to a dry run counts as `dry_run`.",
)
HELD = Description(
    "guard_held_seconds",
    ("server_name",),
    "How long this server's pod has been held. There is a series only while it is.",
)
FAMILIES = (DECISIONS, HELD)

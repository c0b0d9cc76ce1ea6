"""Families about the exporter itself."""

import platform

from nats_balance import __version__
from nats_balance.metrics.family import Family
from nats_balance.sources.errors import REASONS

FAMILIES = (
    Family(
        "target_up",
        ("target",),
        "1 if something answered at this target.",
        lambda scene: [((status.target,), status.up) for status in scene.assessment.snapshot.targets],
    ),
    Family(
        "last_poll_timestamp_seconds",
        (),
        "When the last poll ended, whether or not anything answered.",
        lambda scene: [((), scene.stats.last_poll)],
    ),
    Family(
        "poll_duration_seconds",
        (),
        "How long the last poll took.",
        lambda scene: [((), scene.stats.duration)],
    ),
    Family(
        "poll_errors_total",
        ("reason",),
        f"Failures, once a server and poll. Reasons: {', '.join(REASONS)}, internal.",
        lambda scene: [((reason,), scene.stats.errors[reason]) for reason in (*REASONS, "internal")],
    ),
    Family(
        "poll_requests_total", (), "Requests sent to the servers.", lambda scene: [((), scene.stats.requests)]
    ),
    Family(
        "poll_received_bytes_total",
        (),
        "Bytes of replies received from the servers.",
        lambda scene: [((), scene.stats.received_bytes)],
    ),
    Family(
        "config_last_reload_successful",
        (),
        "0 if the last reload was refused, so that the old config still runs.",
        lambda scene: [((), scene.stats.config_is_current)],
    ),
    Family(
        "build_info",
        ("version", "python_version"),
        "Always 1.",
        lambda _: [((__version__, platform.python_version()), 1)],
    ),
)

"""Families about the exporter itself."""

import platform

from nats_balance import __version__
from nats_balance.metrics.family import Family
from nats_balance.transport.errors import REASONS

FAMILIES = (
    Family(
        "target_up",
        ("target",),
        "1 if something answered at this target.",
        lambda inputs: [((status.target,), status.up) for status in inputs.assessment.snapshot.targets],
    ),
    Family(
        "last_poll_timestamp_seconds",
        (),
        "When the last poll ended, whether or not anything answered.",
        lambda inputs: [((), inputs.stats.last_poll)],
    ),
    Family(
        "consumers_read_timestamp_seconds",
        (),
        "When the consumers were last read. On a large, calm cluster, three polls in four leave them out.",
        lambda inputs: [((), inputs.assessment.snapshot.consumers_read_at or None)],
    ),
    Family(
        "poll_duration_seconds",
        (),
        "How long the last poll took.",
        lambda inputs: [((), inputs.stats.duration)],
    ),
    Family(
        "poll_errors_total",
        ("reason",),
        f"Failures, once a server and poll. Reasons: {', '.join(REASONS)}.",
        lambda inputs: [((reason,), inputs.stats.errors[reason]) for reason in REASONS],
    ),
    Family(
        "internal_errors_total",
        ("part",),
        "Bugs of the exporter, by the check, metric family or task that failed. The log has each traceback.",
        lambda inputs: [((part,), times) for part, times in inputs.stats.failed_parts.items()],
    ),
    Family(
        "poll_requests_total",
        (),
        "Requests sent to the servers.",
        lambda inputs: [((), inputs.stats.requests)],
    ),
    Family(
        "poll_received_bytes_total",
        (),
        "Bytes of replies received from the servers.",
        lambda inputs: [((), inputs.stats.received_bytes)],
    ),
    Family(
        "config_last_reload_successful",
        (),
        "0 if the last reload of the config or the web config was refused, so that the old one still runs.",
        lambda inputs: [((), inputs.stats.config_is_current and inputs.stats.web_config_is_current)],
    ),
    Family(
        "state_writable",
        (),
        "0 if the last write to the state folder failed. The state's families are absent without one.",
        lambda inputs: [((), inputs.stats.state.is_writable)],
    ),
    Family(
        "state_damaged_files",
        (),
        "State files that were set aside as damaged, and have not been deleted.",
        lambda inputs: [((), inputs.stats.state.damaged_files)],
    ),
    Family(
        "state_size_bytes",
        (),
        "The size of the state file.",
        lambda inputs: [((), inputs.stats.state.size)],
    ),
    Family(
        "state_last_write_timestamp_seconds",
        (),
        "When this process last wrote it.",
        lambda inputs: [((), inputs.stats.state.written_at)],
    ),
    Family(
        "build_info",
        ("version", "python_version"),
        "Always 1.",
        lambda _: [((__version__, platform.python_version()), 1)],
    ),
)

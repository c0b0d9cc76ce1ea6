"""Families for the scheduled verification. Without `verify.enabled` they have no series."""

from collections import Counter
from collections.abc import Iterator

from msgspec import UNSET

from nats_balance.metrics.family import Family, MetricInputs, Sample
from nats_balance.model.verification import STREAM_STATUSES


def _streams(inputs: MetricInputs) -> Iterator[Sample]:
    if (records := inputs.assessment.snapshot.verifications) is not UNSET:
        counts = Counter(own.status for own in records)
        yield from (((status,), counts[status]) for status in STREAM_STATUSES)


def _oldest(inputs: MetricInputs) -> Iterator[Sample]:
    snapshot = inputs.assessment.snapshot
    ages = (own.age(snapshot.taken_at) for own in snapshot.verifications or () if own.can_be_verified)
    yield (), max(ages, default=None)


FAMILIES = (
    Family(
        "verify_streams",
        ("status",),
        "Streams that the exporter verifies, by their last result: identical, damaged or unverified.",
        _streams,
    ),
    Family(
        "verify_oldest_seconds",
        (),
        "The longest that a stream which can be verified has gone without.",
        _oldest,
    ),
    Family(
        "verify_read_bytes_total",
        (),
        "Bytes of messages that the exporter has read to verify them.",
        lambda inputs: [((), inputs.stats.verify.read_bytes)],
    ),
    Family(
        "verify_paused",
        (),
        "1 while a stream is due, and the window, the cluster's health or another exporter holds it back.",
        lambda inputs: [((), inputs.stats.verify.is_paused)],
    ),
)

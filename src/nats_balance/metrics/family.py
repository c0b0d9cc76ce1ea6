"""A metric family as one record."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from nats_balance.checks.assessment import Assessment
from nats_balance.checks.model import Finding

PREFIX = "nats_balance_"

Sample = tuple[tuple[str | None, ...], float | None]
"""Label values and a value. A label of None is left out; a value of None is unknown, so the series is."""


@dataclass(frozen=True)
class StateStats:
    """Of the state folder. Without one, all is unknown."""

    is_writable: bool | None = None
    damaged_files: int | None = None
    size: int | None = None
    written_at: float | None = None
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class VerifyStats:
    """Without `verify.enabled`, all is unknown."""

    read_bytes: int | None = None
    why_paused: str = ""

    @property
    def is_paused(self) -> bool | None:
        return None if self.read_bytes is None else bool(self.why_paused)


@dataclass(frozen=True)
class ExporterStats:
    last_poll: float | None = None
    duration: float | None = None
    errors: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    received_bytes: int = 0
    config_is_current: bool = True
    web_config_is_current: bool = True
    failed_parts: Counter[str] = field(default_factory=Counter)
    state: StateStats = field(default_factory=StateStats)
    verify: VerifyStats = field(default_factory=VerifyStats)


@dataclass(frozen=True)
class MetricInputs:
    """Everything that the metrics are made from."""

    assessment: Assessment
    listed: list[tuple[str, Finding]]
    """The findings that get a series, with their check."""
    stats: ExporterStats


@dataclass(frozen=True)
class Description:
    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def type(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"


@dataclass(frozen=True)
class Family(Description):
    """One of the exporter's."""

    samples: Callable[[MetricInputs], Iterable[Sample]]

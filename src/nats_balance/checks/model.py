"""What a check is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.config.checks import Checks
from nats_balance.history.past import Past
from nats_balance.snapshot import Snapshot

Severity = Literal["info", "warning", "critical"]
Status = Literal["ok", "info", "warning", "critical", "unknown"]
STATUSES: tuple[Status, ...] = ("ok", "info", "unknown", "warning", "critical")
"""From best to worst. A known fault outranks "cannot tell", which outranks anything harmless."""

FINDING_LABELS = ("domain", "nats_cluster", "server_name", "account", "stream", "kind", "storage")
NO_META = "no server that answers has joined the meta group"


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=STATUSES.index, default="ok")


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    severity: Severity
    message: str
    remedy: str
    weight: float = 0
    """Orders the findings of one check and severity; more is worse."""
    forced: bool = False
    """Placement rules cause it, so no move helps."""
    domain: str | None = None
    nats_cluster: str | None = None
    server_name: str | None = None
    account: str | None = None
    stream: str | None = None
    kind: str | None = None
    storage: str | None = None

    @property
    def labels(self) -> tuple[str | None, ...]:
        return tuple(getattr(self, name) for name in FINDING_LABELS)


@dataclass(frozen=True)
class Verdict:
    findings: Sequence[Finding] = ()
    unknown: str = ""
    """Why the findings may not be all."""

    @property
    def status(self) -> Status:
        return worst([*{finding.severity for finding in self.findings}, "unknown" if self.unknown else "ok"])


@dataclass(frozen=True)
class Context:
    snapshot: Snapshot
    domain: DomainFacts
    settings: Checks
    past: Past | None
    """None for a single poll."""


@dataclass(frozen=True)
class Check:
    """It judges either each domain or each cluster. A judge returns None where the check does not apply."""

    id: str
    per_domain: Callable[[Context], Verdict | None] | None = None
    per_cluster: Callable[[Context, ClusterFacts], Verdict | None] | None = None
    standalone: bool = False
    """It also applies to a server without a cluster."""
    applies: Callable[[Context], bool] = field(default=lambda _: True)
    """Asked even when no server answers, to tell "left out" from "unknown"."""


def has_history(context: Context) -> bool:
    return context.past is not None

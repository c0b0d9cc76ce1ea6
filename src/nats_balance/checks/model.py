"""What a check is given, and what it returns."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.config.checks import Checks
from nats_balance.history.summary import HistorySummary
from nats_balance.model.snapshot import Snapshot

Severity = Literal["info", "warning", "critical"]
Status = Literal["ok", "info", "warning", "critical", "unknown"]
STATUSES: tuple[Status, ...] = ("ok", "info", "unknown", "warning", "critical")
"""From best to worst. A known fault outranks "cannot tell", which outranks anything harmless."""

Topic = Literal["balance", "groups", "meta", "servers"]
Inhibitor = Literal["lost quorum", "lost peer"]

BROKEN_BELOW = 60
"""A lower rank is for what is broken now. Risks follow, and from `BALANCE_FROM` what is merely uneven."""
BALANCE_FROM = 80

FINDING_LABELS = ("domain", "nats_cluster", "server_name", "account", "stream", "kind", "storage")
NO_META = "no server that answers has joined the meta group"


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=STATUSES.index, default="ok")


class Origin(Struct, frozen=True, gc=False):
    """Points at the finding of another check that explains this one, in the same domain."""

    check: str
    server_name: str | None = None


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
    suspects: tuple[str, ...] = ()
    """The servers that may have caused it. They are no label, so that an alert outlasts a change of mind."""
    explained_by: tuple[Origin, ...] = ()
    """If all of these are found too, `check` and the status page show it only as a count under them."""
    groups: int = 1
    """How many of a stream's consumers it stands for, because they share its labels."""
    value: float | None = None
    """Its main figure, which its alert quotes. docs/checks.md says which that is."""
    seconds_ago: int | None = None
    """When it last happened, for one that tells of the past."""

    @property
    def labels(self) -> tuple[str | None, ...]:
        return tuple(getattr(self, name) for name in FINDING_LABELS)


@dataclass(frozen=True)
class Verdict:
    findings: Sequence[Finding] = ()
    unknown: str = ""
    """Why the findings may not be all."""
    conclusive: bool | None = None
    """Whether an earlier finding that is not repeated has ended. By default it has, unless `unknown`."""
    sure_of_servers: Collection[str] = ()
    sure_of_accounts: Collection[str] = ()
    """Although `unknown`, it has found all that there is about these."""

    @property
    def is_conclusive(self) -> bool:
        return not self.unknown if self.conclusive is None else self.conclusive

    @property
    def status(self) -> Status:
        return worst([*{finding.severity for finding in self.findings}, "unknown" if self.unknown else "ok"])


@dataclass(frozen=True)
class Context:
    snapshot: Snapshot
    domain: DomainFacts
    settings: Checks
    history: HistorySummary | None
    """None for a single poll."""


@dataclass(frozen=True)
class Check:
    """It judges either each domain or each cluster. A judge returns None where the check does not apply."""

    id: str
    title: str
    fires_when: str
    """Its row in docs/checks.md, with the default thresholds."""
    topic: Topic
    """Where the dashboards show it."""
    rank: int
    """Of two findings of one severity, the lower rank comes first. See `BROKEN_BELOW` for the ranges."""
    per_domain: Callable[[Context], Verdict | None] | None = None
    per_cluster: Callable[[Context, ClusterFacts], Verdict | None] | None = None
    value_is: str = ""
    """What the `value` of its findings is, for the same row."""
    standalone: bool = False
    """It also applies to a server without a cluster."""
    needs_history: bool = False
    """It is left out of a single poll."""
    uses_history: bool = False
    """It finds more with history than without."""
    memory: Callable[[Checks], float] = field(default=lambda _: 0)
    """How far back it looks. Until the exporter has run for that long, no finding proves nothing."""
    needs_pages: tuple[str, ...] = ()
    """Where one of these is not to be had from a server, it is left out unless it has findings."""
    applies: Callable[[Context], bool] = field(default=lambda _: True)
    """Asked even when no server answers, to tell "left out" from "unknown"."""
    judges_silent_domains: bool = False
    """A whole leaf domain can be down while others answer, and to this check that is news."""
    tells_the_past: bool = False
    """Its findings stand while no server answers."""
    has_move_advice: bool = False
    """`plan` advises stream moves for its findings."""
    marks_bars: bool = False
    """The status page marks a server's bar with its findings."""
    follows_from: tuple[Inhibitor, ...] = ()
    """The Alertmanager example holds its alerts back during these."""

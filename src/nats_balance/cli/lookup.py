"""What `stream`, `server` and `account` share: one answer, from an exporter or from the servers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from nats_balance.analysis.lookup import require_a_view
from nats_balance.cli.exporter import ask_exporter
from nats_balance.cli.invocation import Invocation
from nats_balance.report.catalog import Catalog

T = TypeVar("T")


def look_up(
    invocation: Invocation,
    exporter: str | None,
    path: Sequence[str],
    layout: type[T],
    build: Callable[[Catalog], T],
) -> tuple[T, object]:
    """Return the answer, and what to print as its JSON. `path` is its route under an exporter's /api."""
    if exporter is not None:
        return ask_exporter(invocation, exporter, path, {}, layout)
    assessment = invocation.assessment()
    require_a_view(assessment.snapshot, assessment.domains)
    answer = build(Catalog(assessment))
    return answer, answer

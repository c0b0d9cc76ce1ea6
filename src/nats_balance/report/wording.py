"""Phrases that the terminal and the status page share."""

from collections import Counter
from collections.abc import Sequence

from nats_balance.checks.model import STATUSES
from nats_balance.report.model import MetaRow, Report, ServerRow
from nats_balance.text import count

_STATES = {
    "ready": "ready",
    "booting": "still starting",
    "disabled": "JetStream is off",
    "silent": "no answer",
    "uncovered": "no target covers it",
}


def server_state(row: ServerRow) -> str:
    return _STATES[row.state] if row.member or row.state == "disabled" else "left out"


def cluster_title(domain: str, cluster: str, rows: Sequence[ServerRow]) -> str:
    unplaced = "No cluster" if any(row.version for row in rows) else "Cluster not known"
    return (f"Cluster {cluster}" if cluster else unplaced) + (f", domain {domain}" if domain else "")


def meta_summary(meta: MetaRow) -> str:
    parts = [f"led by {meta.leader}" if meta.leader else "no leader"]
    parts.append(
        count(meta.size, "member")
        if meta.healthy is None
        else f"{meta.healthy} of {meta.size} members healthy"
    )
    if meta.fault_tolerance is not None and meta.leader:
        losses = {0: "no further loss", 1: "1 more loss"}.get(
            meta.fault_tolerance, f"{meta.fault_tolerance} more losses"
        )
        parts.append(f"survives {losses}")
    return ", ".join(parts) + "."


def verdict_summary(report: Report) -> str:
    tally = Counter(check.status for check in report.checks)
    parts = [f"{tally[status]} {status}" for status in reversed(STATUSES) if tally[status]]
    return f"{count(len(report.checks), 'check')}: {', '.join(parts)}." if parts else "no check is enabled."


def checks_by_doubt(report: Report) -> dict[str, list[str]]:
    """The checks that could not judge everything, by the reason."""
    doubts: dict[str, list[str]] = {}
    for check in report.checks:
        for reason in check.unknown:
            doubts.setdefault(reason, []).append(check.id)
    return doubts

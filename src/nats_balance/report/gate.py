"""Narrows a report to some checks, and says which status should fail a pipeline."""

from collections.abc import Collection

from msgspec.structs import replace

from nats_balance.checks.assessment import CHECKS
from nats_balance.checks.model import STATUSES, Check, Status, worst
from nats_balance.report.model import CheckReport, Report
from nats_balance.report.root_causes import causes_of, headline_of


def only_checks(report: Report, ids: Collection[str]) -> Report:
    """A check that was asked for and left out is unknown, so that a gate cannot pass by judging nothing."""
    judged = {check.id: check for check in report.checks}
    checks = [judged.get(check.id) or _left_out(check) for check in CHECKS if check.id in ids]
    narrowed = replace(report, checks=checks, status=worst(check.status for check in checks))
    causes = causes_of(narrowed, unfold=True)
    return replace(narrowed, causes=causes, headline=headline_of(causes))


def _left_out(check: Check) -> CheckReport:
    reason = "it is switched off, does not apply to this system, or lacks a page that it needs"
    if check.needs_history:
        reason = "it needs --exporter, and an exporter that has it switched on"
    return CheckReport(check.id, check.title, "unknown", [], 0, [reason])


def failing_status(report: Report, least: Status) -> Status:
    """The report's status, with findings milder than `least` set aside. A doubt behind them then counts."""
    if STATUSES.index(report.status) >= STATUSES.index(least) or report.status == "unknown":
        return report.status
    return "unknown" if any(check.unknown for check in report.checks) else "ok"

"""Everything that one poll puts on the web, rendered once."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from nats_balance.checks.assessment import Assessment
from nats_balance.checks.model import Finding
from nats_balance.common.failures import Failed, Failures
from nats_balance.metrics.exposition import render
from nats_balance.metrics.family import ExporterStats, MetricInputs
from nats_balance.metrics.verdicts import list_findings
from nats_balance.report.build import build_report, failed_report
from nats_balance.report.catalog import Catalog
from nats_balance.report.model import Report


@dataclass(frozen=True)
class Publication:
    assessment: Assessment
    report: Report
    metrics: bytes
    metrics_gzip: bytes
    report_json: bytes
    listed: list[tuple[str, Finding]]
    """The findings that have a series, with their check."""
    failures: list[Failed]
    polled_at: float
    """On the monotonic clock, so that a jump of the wall clock does not change the age."""

    @cached_property
    def catalog(self) -> Catalog:
        """It is filled at the first request, because most polls have no visitor."""
        return Catalog(self.assessment)


def publish(
    assessment: Assessment,
    listed_before: list[tuple[str, Finding]],
    stats: ExporterStats,
    problems: Sequence[str],
    polled_at: float,
    saved: bool = False,
) -> Publication:
    failures = Failures()
    listed = listed_before
    with failures.contained("list of findings"):
        listed = list_findings(assessment, listed_before)
    metrics = render(MetricInputs(assessment, listed, stats), failures)
    report = failed_report(
        "The report failed inside the exporter; see its log. The metrics are not affected."
    )
    with failures.contained("report"):
        report = build_report(assessment, problems, saved)
    return Publication(
        assessment,
        report,
        metrics,
        gzip.compress(metrics, 1),
        msgspec.json.encode(report),
        listed,
        failures.take(),
        polled_at,
    )

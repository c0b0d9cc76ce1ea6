"""Families for the checks' verdicts."""

from collections.abc import Iterator

from nats_balance.checks.assessment import CHECKS, Assessment
from nats_balance.checks.model import FINDING_LABELS, STATUSES, Finding
from nats_balance.metrics.family import Family, Sample, Scene

FINDINGS_PER_CHECK = 20


def list_findings(assessment: Assessment, before: list[tuple[str, Finding]]) -> list[tuple[str, Finding]]:
    """The findings that get a series.

    A listed one keeps its place, or its alert would flap; only a higher severity takes it.
    """
    listed = []
    for check in CHECKS:
        kept = {finding.labels for listed_check, finding in before if listed_check == check.id}
        findings = assessment.findings(check.id)
        if len(findings) > FINDINGS_PER_CHECK:
            findings.sort(key=lambda finding: (-STATUSES.index(finding.severity), finding.labels not in kept))
        listed += [(check.id, finding) for finding in findings[:FINDINGS_PER_CHECK]]
    return listed


def _check_status(scene: Scene) -> Iterator[Sample]:
    for result in scene.assessment.results:
        domain = result.domain if result.cluster is None else result.domain or None
        yield from (
            ((result.check, status, domain, result.cluster), status == result.status) for status in STATUSES
        )


FAMILIES = (
    Family(
        "check_status",
        ("check", "status", "domain", "nats_cluster"),
        "1 for a check's current status (ok, info, warning, critical or unknown), else 0.",
        _check_status,
    ),
    Family(
        "finding",
        ("check", "severity", *FINDING_LABELS, "forced"),
        "Always 1, with the labels that apply. At most 20 a check, worst first.",
        lambda scene: [
            ((check, f.severity, *f.labels, "true" if f.forced else None), 1) for check, f in scene.listed
        ],
    ),
)

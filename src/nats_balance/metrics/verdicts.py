"""Families for the checks' verdicts."""

from collections import Counter
from collections.abc import Iterator

from nats_balance.checks.assessment import CHECKS, Assessment, Result
from nats_balance.checks.model import FINDING_LABELS, STATUSES, Finding
from nats_balance.metrics.family import Family, MetricInputs, Sample

FINDINGS_PER_CHECK = 20
_LABELS_OF_A_FINDING = ("check", "severity", *FINDING_LABELS, "forced")


def list_findings(assessment: Assessment, before: list[tuple[str, Finding]]) -> list[tuple[str, Finding]]:
    """The findings that get a series.

    The accounts take the places of each severity in turn. Within an account, a listed one keeps its place.
    """
    listed = []
    for check in CHECKS:
        findings = assessment.findings(check.id)
        if len(findings) > FINDINGS_PER_CHECK:
            kept = {finding.labels for listed_check, finding in before if listed_check == check.id}
            findings = _in_turns(findings, kept)
        listed += [(check.id, finding) for finding in findings[:FINDINGS_PER_CHECK]]
    return listed


def _in_turns(findings: list[Finding], kept: set[tuple[str | None, ...]]) -> list[Finding]:
    turns: Counter[tuple[str, str | None]] = Counter()
    placed: list[tuple[int, int, int, Finding]] = []
    for finding in sorted(findings, key=lambda finding: finding.labels not in kept):
        turns[finding.severity, finding.account] += 1
        placed.append(
            (
                -STATUSES.index(finding.severity),
                turns[finding.severity, finding.account],
                len(placed),
                finding,
            )
        )
    return [finding for *_, finding in sorted(placed)]


def _account_findings(inputs: MetricInputs) -> Iterator[Sample]:
    found = Counter(
        (result.check, finding.severity, finding.domain, finding.nats_cluster, finding.account)
        for result in inputs.assessment.results
        for finding in result.findings
        if finding.account
    )
    yield from found.items()


def _conclusive(inputs: MetricInputs) -> Iterator[Sample]:
    for result in inputs.assessment.results:
        scope = result.check, _domain_label(result), result.cluster
        # Findings about servers have no account_findings to stand in for those that are not listed.
        all_told = sum(not finding.account for finding in result.findings) <= FINDINGS_PER_CHECK
        yield (*scope, None, None), result.conclusive and all_told
        if not result.conclusive and all_told:
            yield from (((*scope, server, None), 1) for server in result.sure_of_servers)
            yield from (((*scope, None, account), 1) for account in result.sure_of_accounts)


def _labels_of(check: str, finding: Finding) -> tuple[str | None, ...]:
    return check, finding.severity, *finding.labels, "true" if finding.forced else None


def _domain_label(result: Result) -> str | None:
    return result.domain if result.cluster is None else result.domain or None


def _check_status(inputs: MetricInputs) -> Iterator[Sample]:
    for result in inputs.assessment.results:
        domain = _domain_label(result)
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
        "check_conclusive",
        ("check", "domain", "nats_cluster", "server_name", "account"),
        (
            "1 if a fault that the check does not list has ended; 0 if it cannot tell. Beside a 0, a "
            "series with a server or an account says that it can tell for that one."
        ),
        _conclusive,
    ),
    Family(
        "account_findings",
        ("check", "severity", "domain", "nats_cluster", "account"),
        "Findings of an account that has any, however many of them have a series of their own.",
        _account_findings,
    ),
    Family(
        "finding",
        _LABELS_OF_A_FINDING,
        (
            "Always 1, with the labels that apply. At most 20 a check: the worst first, shared evenly "
            "between accounts."
        ),
        lambda inputs: [(_labels_of(check, finding), 1) for check, finding in inputs.listed],
    ),
    Family(
        "finding_value",
        _LABELS_OF_A_FINDING,
        "The main figure of a listed finding that has one. The page about the checks says which that is.",
        lambda inputs: [
            (_labels_of(check, own), own.value) for check, own in inputs.listed if own.value is not None
        ],
    ),
)

"""Puts causes first. A finding that others explain becomes a count under them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nats_balance.checks.assessment import CHECKS, Assessment
from nats_balance.checks.model import BALANCE_FROM, BROKEN_BELOW, STATUSES, Finding, Origin, Severity
from nats_balance.common.text import count, gist, listing
from nats_balance.report.model import CheckReport, Effect, Report, RootCause

TOTAL_OUTAGE = "system_unreachable"
"""It is no check, and has the name of its runbook."""
MOST_FINDINGS = 5

_CHECKS = {check.id: check for check in CHECKS}
_STILL_HAPPENING_SECONDS = 120
_EFFECTS = {
    "asset_not_running": "Not running",
    "frequent_elections": "Leaders keep changing",
    "group_degraded": "Short of a healthy replica",
    "group_leaderless": "Without a leader",
    "meta_peer_lost": "Lost to the meta group",
    "move_stuck": "Stuck in a move",
    "replica_diverged": "With a copy that has stalled",
    "replica_lag": "With a replica far behind",
    "server_unreachable": "Not answering",
    "storage_skew": "Storing far more than the others",
    "stream_unavailable": "Unavailable",
    "zone_fragile": "One zone away from losing quorum",
}
_Key = tuple[str, str, str | None, str | None, str | None]


def root_causes(assessment: Assessment) -> list[RootCause]:
    findings = {check: own for check in _CHECKS if (own := assessment.findings(check))}
    explainer = _Explainer(findings)
    roots: dict[str, list[Finding]] = defaultdict(list)
    effects: dict[str, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for check, own in findings.items():
        for finding in own:
            root = explainer.root_of(check, finding)
            (roots[check] if root == check else effects[root][check]).append(finding)
    causes = _in_order(_root_cause(check, own, effects[check]) for check, own in roots.items())
    return [_total_outage(assessment), *causes] if assessment.nothing_answers else causes


def unfolded(checks: Iterable[CheckReport]) -> list[RootCause]:
    """Each check with all its findings, in the same order."""
    return _in_order(
        RootCause(own.id, own.title, own.findings[0].severity, own.findings, own.findings_omitted, [])
        for own in checks
        if own.findings
    )


def causes_of(report: Report, unfold: bool = False) -> list[RootCause]:
    if report.causes is not None and not unfold:
        return report.causes
    return [*(own for own in report.causes or () if own.check == TOTAL_OUTAGE), *unfolded(report.checks)]


def headline_of(causes: Sequence[RootCause]) -> str | None:
    return causes[0].findings[0].message if causes and causes[0].severity != "info" else None


def is_total_outage(causes: Sequence[RootCause]) -> bool:
    return bool(causes) and causes[0].check == TOTAL_OUTAGE


def is_broken_now(cause: RootCause) -> bool:
    return cause.severity == "critical" or (cause.severity == "warning" and _rank(cause) < BROKEN_BELOW)


def urgent_and_other(causes: Sequence[RootCause]) -> tuple[list[RootCause], list[RootCause]]:
    """While something is broken, the rest can wait, and gets a line each."""
    if is_total_outage(causes):
        return [causes[0]], list(causes[1:])
    urgent = [cause for cause in causes if is_broken_now(cause)] or list(causes)
    return urgent, [cause for cause in causes if cause not in urgent]


class _Explainer:
    def __init__(self, findings: Mapping[str, list[Finding]]) -> None:
        self._faults: dict[_Key, Finding] = {
            (check, own.domain or "", own.server_name, own.account, own.stream): own
            for check, all_of_check in findings.items()
            for own in reversed(all_of_check)
            if own.severity != "info"
        }

    def root_of(self, check: str, finding: Finding) -> str:
        """Return the check that shows the finding. That is its own, unless every origin is found."""
        found = [self._find(origin, finding) for origin in finding.explained_by]
        if not found or found[0] is None or None in found:
            return check
        return self.root_of(finding.explained_by[0].check, found[0])

    def _find(self, origin: Origin, effect: Finding) -> Finding | None:
        """A finding about an account or a stream explains only what is in it."""
        place = origin.check, effect.domain or "", origin.server_name
        scopes = (effect.account, effect.stream), (effect.account, None), (None, None)
        return next(filter(None, (self._faults.get((*place, *scope)) for scope in scopes)), None)


def _root_cause(check: str, findings: list[Finding], explained: Mapping[str, list[Finding]]) -> RootCause:
    effects = [_effect(other, own) for other, own in explained.items()]
    effects.sort(key=lambda effect: (-STATUSES.index(effect.severity), _CHECKS[effect.check].rank))
    severity: Severity = max([findings[0].severity, *(own.severity for own in effects)], key=STATUSES.index)
    shown = findings[:MOST_FINDINGS]
    return RootCause(check, _CHECKS[check].title, severity, shown, len(findings) - len(shown), effects)


def _effect(check: str, findings: list[Finding]) -> Effect:
    summary = f"{_EFFECTS.get(check, _CHECKS[check].title)}: {_subjects(check, findings)}."
    return Effect(check, findings[0].severity, len(findings), summary)


def _subjects(check: str, findings: list[Finding]) -> str:
    if check == "frequent_elections":
        return count(round(sum(own.value or 0 for own in findings)), "election")
    # A group that misses two servers has a finding for each.
    groups: dict[tuple[str | None, ...], int] = {}
    for own in findings:
        if own.stream:
            key = own.kind or "stream", own.domain, own.account, own.stream
            groups[key] = max(groups.get(key, 0), own.groups)
    streams = [f"{account}/{stream}" for kind, _, account, stream in groups if kind == "stream"]
    consumers = sum(number for (kind, *_), number in groups.items() if kind == "consumer")
    parts = list(dict.fromkeys(_whole(own) for own in findings if not own.stream))
    if streams:
        parts.append(f"{count(len(streams), 'stream')} ({listing(streams, 2)})")
    if consumers:
        parts.append(count(consumers, "consumer"))
    return listing(parts)


def _whole(finding: Finding) -> str:
    """The subject of a finding that names no stream."""
    if finding.account:
        return f"every stream of account {finding.account}"
    return finding.server_name or "the meta group"


def _total_outage(assessment: Assessment) -> RootCause:
    failures = (failure for status in assessment.snapshot.targets for failure in status.failures)
    reasons = listing(dict.fromkeys(gist(failure.message) for failure in failures), 2)
    finding = Finding(
        severity="critical",
        message=f"No server answers{f' ({reasons})' if reasons else ''}. "
        "NATS is down, or cannot be reached from here.",
        remedy="Check the targets, and try a server from another host. If the servers are down, start them "
        "under their own names, with their disks. Wipe no store and remove no peer.",
    )
    return RootCause(TOTAL_OUTAGE, "No server answers", "critical", [finding], 0, [])


def _in_order(causes: Iterable[RootCause]) -> list[RootCause]:
    return sorted(
        causes,
        key=lambda cause: (-STATUSES.index(cause.severity), _rank(cause), cause.findings[0].seconds_ago or 0),
    )


def _rank(cause: RootCause) -> float:
    """What has happened follows what is broken. Once it has stopped, it also follows the standing risks."""
    ages = [finding.seconds_ago for finding in cause.findings]
    if None not in ages:
        is_going_on = any((age or 0) < _STILL_HAPPENING_SECONDS for age in ages)
        return BROKEN_BELOW if is_going_on else BALANCE_FROM - 1
    # A newer exporter may have a check that we do not know.
    return _CHECKS[cause.check].rank if cause.check in _CHECKS else BROKEN_BELOW

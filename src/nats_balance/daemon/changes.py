"""The events that lie in the difference between two publications, so that a steady state has none."""

from collections.abc import Iterator
from datetime import datetime

from nats_balance.checks.assessment import Assessment
from nats_balance.checks.model import Finding
from nats_balance.model import events
from nats_balance.report.model import Report
from nats_balance.web.publication import Publication

_IN_STATE = {
    "ready": "{} is ready.",
    "booting": "{} is still starting.",
    "disabled": "{} has JetStream off.",
    "silent": "{} does not answer.",
    "uncovered": "No target covers {}.",
}


def changes(before: Publication, after: Publication, time: datetime) -> Iterator[events.Event]:
    yield from _in_reach(before.report, after.report, time)
    yield from _in_servers(before.assessment, after.assessment, time)
    yield from _in_statuses(before.report, after.report, time)
    yield from _in_findings(before, after, time)


def _in_reach(before: Report, after: Report, time: datetime) -> Iterator[events.Event]:
    for problem in after.problems:
        if problem not in before.problems:
            yield events.ExporterEvent(time=time, message=problem, what="cannot read")
    for notice in after.notices:
        if notice not in before.notices:
            yield events.ExporterEvent(time=time, message=notice, what="notice")
    were_up = {status.target for status in before.targets if status.up}
    for status in after.targets:
        if status.up and status.target not in were_up:
            yield events.ExporterEvent(time=time, message=f"{status.target} answers.", what="target answers")


def _in_servers(before: Assessment, after: Assessment, time: datetime) -> Iterator[events.Event]:
    earlier = {server.full_name: server for server in before.snapshot.servers}
    for server in after.snapshot.servers:
        if server.full_name not in earlier or earlier[server.full_name].state != server.state:
            yield events.StateChange(
                time=time,
                message=_IN_STATE[server.state].format(server.name),
                state=server.state,
                member=server.member,
                **events.names_of(server),
            )
    # A member that was only a number until now has not joined.
    members_before = {d.name: d.members for d in before.domains if d.meta and not d.unnamed}
    for domain in after.domains:
        if domain.name not in members_before or not domain.meta:
            continue
        members = members_before[domain.name]
        for name in sorted(domain.members.keys() - members.keys()):
            message, names = f"{name} joined the meta group.", events.names_of(domain.members[name])
            yield events.MembershipChange(time=time, message=message, change="joined", **names)
        for name in sorted(members.keys() - domain.members.keys()):
            message, names = f"{name} left the meta group.", events.names_of(members[name])
            yield events.MembershipChange(time=time, message=message, change="left", **names)


def _in_statuses(before: Report, after: Report, time: datetime) -> Iterator[events.Event]:
    statuses = {check.id: check.status for check in before.checks} if before.taken_at else {}
    for check in after.checks:
        if statuses.get(check.id, "ok") != check.status:
            reason = f": {'; '.join(check.unknown)}" if check.status == "unknown" else ""
            message = f"The check {check.id} is {check.status}{reason}."
            yield events.CheckChange(time=time, message=message, check=check.id, status=check.status)


def _in_findings(before: Publication, after: Publication, time: datetime) -> Iterator[events.Event]:
    """Of those that have a series, which bounds them."""
    earlier = {(check, finding.labels): finding for check, finding in before.listed}
    for check, finding in after.listed:
        old = earlier.pop((check, finding.labels), None)
        if old is None:
            yield _finding_change(check, finding, "raised", finding.message, time)
        elif (old.severity, old.suspects) != (finding.severity, finding.suspects):
            yield _finding_change(check, finding, "changed", finding.message, time)
    for (check, labels), finding in earlier.items():
        results = [result for result in after.assessment.results if result.check == check]
        if any(labels == other.labels for result in results for other in result.findings):
            continue
        if results and not any(result.unknown for result in results):
            yield _finding_change(check, finding, "ended", f"Ended: {finding.message}", time)
        else:
            yield _finding_change(check, finding, "unknown", f"No longer known: {finding.message}", time)


def _finding_change(
    check: str, finding: Finding, change: events.FindingChangeKind, message: str, time: datetime
) -> events.Event:
    return events.FindingChange(
        time=time,
        message=message,
        check=check,
        change=change,
        severity=finding.severity,
        domain=finding.domain,
        server=finding.server_name,
        account=finding.account,
        stream=finding.stream,
        suspects=finding.suspects,
    )

"""The events that lie in the difference between two publications, so that a steady state has none."""

from collections.abc import Collection, Iterator
from datetime import datetime

from nats_balance.checks.assessment import Assessment
from nats_balance.checks.model import Finding
from nats_balance.model import events
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.report.model import Report
from nats_balance.state.records import Announced
from nats_balance.web.publication import Publication

_IN_STATE = {
    "ready": "{} is ready.",
    "booting": "{} is still starting.",
    "disabled": "{} has JetStream off.",
    "silent": "{} does not answer.",
    "uncovered": "No target covers {}.",
}
NOTHING_ANNOUNCED = Announced([], {}, [], [])


def announced_by(publication: Publication) -> Announced:
    assessment, report = publication.assessment, publication.report
    return Announced(
        servers=[Server(own.name, own.domain, own.cluster, own.state) for own in assessment.snapshot.servers],
        # A member that was only a number until now has not joined.
        meta_members={
            own.name: sorted(own.members) for own in assessment.domains if own.meta and not own.unnamed
        },
        statuses=[(check.id, check.status) for check in report.checks] if report.taken_at else [],
        findings=publication.listed,
    )


def changes_in_reach(
    before: Report, after: Report, state_problems: Collection[str], time: datetime
) -> Iterator[events.Event]:
    """Of the exporter's own ways to the servers and to its disk. Each process tells these anew."""
    for problem in after.problems:
        if problem in state_problems and problem not in before.problems:
            yield events.ExporterEvent(time=time, message=problem, what="state")
        elif problem not in before.problems:
            yield events.ExporterEvent(time=time, message=problem, what="cannot read")
    for notice in after.notices:
        if notice not in before.notices:
            yield events.ExporterEvent(time=time, message=notice, what="notice")
    were_up = {status.target for status in before.targets if status.up}
    for status in after.targets:
        if status.up and status.target not in were_up:
            yield events.ExporterEvent(time=time, message=f"{status.target} answers.", what="target answers")


def changes_in_system(before: Announced, after: Publication, time: datetime) -> Iterator[events.Event]:
    yield from _in_servers(before, after.assessment, time)
    yield from _in_statuses(before, after.report, time)
    yield from _in_findings(before, after, time)


def _in_servers(before: Announced, after: Assessment, time: datetime) -> Iterator[events.Event]:
    earlier = {server.full_name: server for server in before.servers}
    for server in after.snapshot.servers:
        if server.full_name not in earlier or earlier[server.full_name].state != server.state:
            yield events.StateChange(
                time=time,
                message=_IN_STATE[server.state].format(server.name),
                state=server.state,
                member=server.member,
                **events.names_of(server),
            )
    for domain in after.domains:
        if domain.name not in before.meta_members or not domain.meta:
            continue
        members = set(before.meta_members[domain.name])
        for name in sorted(domain.members.keys() - members):
            message, names = f"{name} joined the meta group.", events.names_of(domain.members[name])
            yield events.MembershipChange(time=time, message=message, change="joined", **names)
        for name in sorted(members - domain.members.keys()):
            names = events.names_of(earlier[ServerName(domain.name, name)])
            yield events.MembershipChange(
                time=time, message=f"{name} left the meta group.", change="left", **names
            )


def _in_statuses(before: Announced, after: Report, time: datetime) -> Iterator[events.Event]:
    statuses = dict(before.statuses)
    for check in after.checks:
        if statuses.get(check.id, "ok") != check.status:
            reason = f": {'; '.join(check.unknown)}" if check.status == "unknown" else ""
            message = f"The check {check.id} is {check.status}{reason}."
            yield events.CheckChange(time=time, message=message, check=check.id, status=check.status)


def _in_findings(before: Announced, after: Publication, time: datetime) -> Iterator[events.Event]:
    """Of those that have a series, which bounds them."""
    earlier = {(check, finding.labels): finding for check, finding in before.findings}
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
            yield _finding_change(
                check, finding, "unknown", f"Cannot tell whether this still holds: {finding.message}", time
            )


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

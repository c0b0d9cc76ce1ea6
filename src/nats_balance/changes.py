"""Logs what changed between two reports, so that a steady state is silent."""

from nats_balance.logs import Logger
from nats_balance.report.model import Report


def log_changes(before: Report, after: Report, log: Logger) -> None:
    for problem in after.problems:
        if problem not in before.problems:
            log.warning("cannot read", cause=problem)
    were_up = {status.target for status in before.targets if status.up}
    for status in after.targets:
        if status.up and status.target not in were_up:
            log.info("target answers", target=status.target)

    states = {(row.domain, row.name): row.state for row in before.servers}
    for row in after.servers:
        if states.pop((row.domain, row.name), None) != row.state:
            write = log.info if row.state == "ready" or not row.member else log.warning
            write("server state", server=row.name, cluster=row.cluster, state=row.state)
    for _, name in states:
        log.info("server left", server=name)

    statuses = {check.id: check.status for check in before.checks} if before.taken_at else {}
    for check in after.checks:
        if statuses.get(check.id, "ok") != check.status:
            detail = check.findings[0].message if check.findings else "; ".join(check.unknown)
            write = log.warning if check.status in ("warning", "critical") else log.info
            write(
                "check status", check=check.id, status=check.status, **({"detail": detail} if detail else {})
            )

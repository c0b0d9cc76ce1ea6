"""The report at a terminal."""

from itertools import groupby

from rich.console import Console
from rich.text import Text

from nats_balance.common.text import listing, per_second, printable, size
from nats_balance.report.model import CheckReport, KindRow, Report, ServerRow, StorageRow
from nats_balance.report.paragraphs import paragraphs
from nats_balance.report.terminal import STYLES, say, table
from nats_balance.report.wording import (
    checks_by_doubt,
    cluster_title,
    margin_summary,
    meta_summary,
    server_state,
    troubled_checks,
    verdict_summary,
    worst_next_loss,
)

_BAR = 10
_FINDINGS_SHOWN = 10


def print_report(report: Report, out: Console) -> None:
    for (domain, cluster), rows in groupby(report.servers, key=lambda row: (row.domain, row.cluster)):
        _print_servers(domain, cluster, list(rows), out)
    for meta in report.meta:
        say(out, f"Meta group{f' of domain {meta.domain}' if meta.domain else ''}: {meta_summary(meta)}")
    if loss := worst_next_loss(report):
        say(out, margin_summary(loss))
    for row in report.moving[:_FINDINGS_SHOWN]:
        say(out, row.message, STYLES["info"])
    if unlisted := report.moving[_FINDINGS_SHOWN:]:
        say(out, f"  ... and {len(unlisted):,} more; see --json")
    for problem in report.problems:
        say(out, f"Problem: {problem}", "yellow")
    for notice in report.notices:
        say(out, f"Notice: {notice}", "dim")
    for check in troubled_checks(report):
        _print_findings(check, out)
    out.print()
    for reason, checks in checks_by_doubt(report).items():
        say(out, f"Cannot fully judge {listing(checks, 4)}: {reason}.", STYLES["unknown"])
    summary = " ".join(filter(None, (report.headline, verdict_summary(report))))
    say(out, f"{report.status.upper()}: {summary}", f"bold {STYLES[report.status]}")


def _print_servers(domain: str, cluster: str, rows: list[ServerRow], out: Console) -> None:
    zoned = any(row.zone for row in rows)
    headers = (
        "Stream leaders\nshare (fair)",
        "Consumer leaders\nshare (fair)",
        "Replicas\nstr/con",
        "File\nof limit",
        "Memory\nof limit",
    )
    grid = table(cluster_title(domain, cluster, rows), "Server\nzone" if zoned else "Server", *headers)
    blocks = "█·" if out.encoding.startswith("utf") else "#."
    for row in rows:
        name = printable(row.name) + (f"\n{printable(row.zone)}" if zoned else "")
        if row.maintenance:
            name += "\n(maintenance)"
        if not row.kinds:
            grid.add_row(name, Text(server_state(row), "red" if row.member else "dim"))
            continue
        streams, consumers = row.kinds["stream"], row.kinds["consumer"]
        replicas = f"{streams.replicas:,}/{consumers.replicas:,}" + (
            "" if streams.replica_skew is None else f"\n{streams.replica_skew:.2f}x"
        )
        grid.add_row(
            name,
            _leaders(streams, blocks),
            _leaders(consumers, blocks),
            replicas,
            _storage(row.storage["file"]),
            _storage(row.storage["memory"]),
        )
    out.print(grid)
    out.print()


def _leaders(row: KindRow, blocks: str) -> str:
    rate = "" if row.message_rate is None else f"\n{per_second(row.message_rate)} led"
    if row.share is None or row.fair_share is None:
        return f"{row.leaders:,}{rate}"
    filled = round(row.share * _BAR)
    return (
        f"{blocks[0] * filled}{blocks[1] * (_BAR - filled)} "
        f"{row.leaders:,}\n{row.share:.0%} ({row.fair_share:.0%}){rate}"
    )


def _storage(row: StorageRow) -> str:
    fill = f"{row.used / row.limit:.0%}" if row.limit else "?"
    return f"{size(row.used)}\n{fill}" + (f" {row.skew:.2f}x" if row.skew is not None and row.used else "")


def _print_findings(check: CheckReport, out: Console) -> None:
    out.print()
    say(out, f"{check.findings[0].severity.upper()} {check.id}", STYLES[check.findings[0].severity])
    shown = check.findings[:_FINDINGS_SHOWN]
    for paragraph in paragraphs(shown):
        for finding, words in paragraph.lines:
            say(
                out,
                f"  {words}" if finding.severity == shown[0].severity else f"  ({finding.severity}) {words}",
            )
        if paragraph.shared:
            say(out, f"  {paragraph.shared}")
        if paragraph.remedy:
            say(out, f"  Fix: {paragraph.remedy}", "dim")
    if more := len(check.findings) + check.findings_omitted - len(shown):
        say(out, f"  ... and {more:,} more; see --json")

"""The report at a terminal: the causes, then the servers, and last the verdict."""

from collections.abc import Callable, Sequence

from rich.console import Console

from nats_balance.common.shell import runbook
from nats_balance.common.text import count, listing
from nats_balance.report.model import Report, RootCause
from nats_balance.report.paragraphs import paragraphs
from nats_balance.report.root_causes import (
    causes_of,
    is_broken_now,
    is_total_outage,
    urgent_and_other,
)
from nats_balance.report.servers_text import print_servers
from nats_balance.report.terminal import STYLES, say
from nats_balance.report.wording import (
    checks_by_doubt,
    margin_summary,
    meta_summary,
    verdict_summary,
    worst_next_loss,
)

_MOST_LINES = 2
"""Of each list that is not the cause, while something is broken."""


def print_report(report: Report, out: Console, complete: Callable[[str], str], unfold: bool) -> None:
    """`complete` adds to the commands in a remedy what they need to reach the same servers."""
    causes = causes_of(report, unfold)
    urgent, other = (causes, []) if unfold else urgent_and_other(causes)
    is_brief = not unfold and any(map(is_broken_now, causes))
    for cause in urgent:
        _print_cause(cause, complete, out)
    _print_other_causes(other[:_MOST_LINES], out)
    if not unfold and (other or any(cause.effects or cause.findings_omitted for cause in urgent)):
        rest = listing(cause.check for cause in other[_MOST_LINES:])
        say(out, f"{f'Also {rest}. ' if rest else ''}Add --all to list every finding.", "dim")
        out.print()
    print_servers(report.servers, out)
    _print_state(report, is_brief, out)
    is_blind = is_total_outage(causes)
    if not is_blind:
        _print_doubts(report, is_brief, out)
    summary = " ".join(filter(None, (report.headline, "" if is_blind else verdict_summary(report))))
    style = STYLES["critical" if is_blind else report.status]
    say(out, f"{report.status.upper()}: {summary}", f"bold {style}")


def _print_cause(cause: RootCause, complete: Callable[[str], str], out: Console) -> None:
    say(out, f"{cause.severity.upper()} {cause.check}", STYLES[cause.severity])
    effects, more = cause.effects, runbook(cause.check)
    for paragraph in paragraphs(cause.findings):
        for finding, words in paragraph.lines:
            is_milder = finding.severity != cause.findings[0].severity
            say(out, f"  ({finding.severity}) {words}" if is_milder else f"  {words}")
        if paragraph.shared:
            say(out, f"  {paragraph.shared}")
        if paragraph.remedy:
            for effect in effects:
                say(out, f"  - {effect.summary}", STYLES["critical"] if effect.severity == "critical" else "")
            pointer = "" if "`nats-balance runbook " in paragraph.remedy or not more else f" See {more}."
            say(out, f"  Fix: {complete(paragraph.remedy)}{pointer}")
            effects, more = [], ""
    if cause.findings_omitted:
        say(out, f"  ... and {count(cause.findings_omitted, 'more finding')} like these")
    out.print()


def _print_other_causes(causes: Sequence[RootCause], out: Console) -> None:
    for cause in causes:
        sentence = cause.findings[0].message.partition(". ")[0].removesuffix(".")
        others = len(cause.findings) + cause.findings_omitted - 1
        line = (
            f"Also {cause.check} ({cause.severity}): {sentence}{f' (and {others:,} more)' if others else ''}."
        )
        say(out, line, STYLES[cause.severity])


def _print_state(report: Report, is_brief: bool, out: Console) -> None:
    for meta in report.meta:
        say(out, f"Meta group{f' of domain {meta.domain}' if meta.domain else ''}: {meta_summary(meta)}")
    if loss := worst_next_loss(report):
        say(out, margin_summary(loss))
    for operation in report.operations:
        say(out, operation.message, STYLES["info"])
    _print_some([row.message for row in report.moving], _MOST_LINES if is_brief else 10, STYLES["info"], out)
    problems = [f"Problem: {problem}" for problem in report.problems]
    _print_some(problems, _MOST_LINES if is_brief else len(problems), "yellow", out)
    for notice in filter(None, [" ".join(report.notices)] if is_brief else report.notices):
        say(out, f"Notice: {notice}", "dim")


def _print_some(lines: Sequence[str], most: int, style: str, out: Console) -> None:
    for line in lines[:most]:
        say(out, line, style)
    if rest := lines[most:]:
        say(out, f"  ... and {len(rest):,} more; see --json")


def _print_doubts(report: Report, is_brief: bool, out: Console) -> None:
    doubts = checks_by_doubt(report)
    if is_brief and doubts:
        checks = count(len({check for own in doubts.values() for check in own}), "check")
        say(out, f"Cannot fully judge {checks}: {'; '.join(doubts)}.", STYLES["unknown"])
        return
    for reason, own in doubts.items():
        say(out, f"Cannot fully judge {listing(own, 4)}: {reason}.", STYLES["unknown"])

import difflib
import re
from enum import StrEnum
from typing import Annotated, Any

import typer

from nats_balance.checks.assessment import CHECKS
from nats_balance.cli.exits import BY_STATUS, CannotTellError, Finished
from nats_balance.cli.exporter import FromExporter, ask_exporter
from nats_balance.cli.fixes import command_completer
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.build import build_report
from nats_balance.report.gate import failing_status, only_checks
from nats_balance.report.model import Report
from nats_balance.report.terminal import console, say
from nats_balance.report.text import print_report
from nats_balance.report.wording import data_age

_CHECK_IDS = [check.id for check in CHECKS]
_NEAR_MISS = 0.8


class FailOn(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


def _take_checks_from_targets(arguments: dict[str, Any]) -> None:
    """The parser reads `--only a b` as one check and one target. A near miss is refused as a check."""
    if arguments["only"] and (targets := arguments["targets"]):
        checks = [
            word for word in targets if _is_bare(word) and any(map(_resembles_a_check, word.split(",")))
        ]
        arguments["only"] = [*arguments["only"], *checks]
        arguments["targets"] = [word for word in targets if word not in checks]


def _resembles_a_check(word: str) -> bool:
    return bool(difflib.get_close_matches(word, _CHECK_IDS, 1, _NEAR_MISS))


def _is_bare(word: str) -> bool:
    """Whether it could be a list of checks as well as a host name. No check has a digit in its id."""
    return re.fullmatch(r"[A-Za-z_,-]+", word) is not None


def _require_bare_targets_up(report: Report) -> None:
    """Raise for a bare word at which no server answers, because it may be a check that was not judged."""
    for word in (status.target for status in report.targets if not status.up and _is_bare(status.target)):
        raise CannotTellError(
            f"--only: {word!r} is no check, and no server answers there; if it is a host, write {word}:8222"
        )


def _check_ids(only: list[str]) -> list[str]:
    ids = split_names(only)
    for name in ids or [""]:
        if name not in _CHECK_IDS:
            nearest = difflib.get_close_matches(name, _CHECK_IDS, 1)
            hint = f"did you mean {nearest[0]}?" if nearest else f"the checks are {', '.join(_CHECK_IDS)}"
            raise CannotTellError(f"--only: there is no check {name!r}; {hint}")
    return ids


@with_shared_options(takes_accounts=True, prepare=_take_checks_from_targets)
def check(
    invocation: Invocation,
    exporter: FromExporter = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHECK...", help="Judge by these checks alone.")
    ] = None,
    fail_on: Annotated[
        FailOn, typer.Option(case_sensitive=False, help="The mildest finding that does not exit 0.")
    ] = FailOn.WARNING,
    unfold: Annotated[
        bool, typer.Option("--all", help="List every finding, also those that another one explains.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what is wrong, and each server.

    The cause that matters most comes first. Findings that it explains stand under it as counts.
    Exits 0 for ok or info, 1 for a warning, 2 for critical, and 3 when it cannot tell. With --account,
    it also lists that account's streams on servers that are down.

    \b
    Examples:
      nats-balance check nats-0:8222 nats-1:8222 nats-2:8222
      nats-balance check nats-0:8222 --discover --json
      nats-balance check --exporter http://nats-balance:7778
      nats-balance check --context sys --fail-on critical
      nats-balance check nats-0:8222 --discover --only meta_peer_lost group_degraded
      nats-balance check --from incident.json
    """
    ids = _check_ids(only) if only else []
    for_json: object
    if exporter is not None:
        report, for_json = ask_exporter(invocation, exporter, ["report"], {}, Report)
    else:
        report = for_json = build_report(invocation.assessment())
    if ids:
        report = for_json = only_checks(report, ids)
    if as_json:
        print_json(for_json)
    else:
        out = console()
        if exporter is not None:
            say(out, data_age(report, invocation.clock.wall()), "dim")
        print_report(
            report, out, command_completer(invocation, exporter, report.targets), unfold or bool(ids)
        )
    code = BY_STATUS[failing_status(report, "critical" if fail_on is FailOn.CRITICAL else "warning")]
    if ids and not code and "targets" in invocation.inputs.flags:
        _require_bare_targets_up(report)
    raise Finished(code)

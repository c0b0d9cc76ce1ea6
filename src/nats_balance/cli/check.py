import difflib
from enum import StrEnum
from typing import Annotated, Any

import typer

from nats_balance.checks.assessment import CHECKS
from nats_balance.cli.exits import BY_STATUS, CannotTellError, Finished
from nats_balance.cli.exporter import FromExporter, ask_exporter
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.build import build_report
from nats_balance.report.gate import failing_status, only_checks
from nats_balance.report.model import Report
from nats_balance.report.terminal import console
from nats_balance.report.text import print_report

_CHECK_IDS = [check.id for check in CHECKS]


class FailOn(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


def _take_checks_from_targets(arguments: dict[str, Any]) -> None:
    """The parser reads `--only a b` as one check and one target."""
    if arguments["only"] and (targets := arguments["targets"]):
        arguments["only"] = [*arguments["only"], *(word for word in targets if word in _CHECK_IDS)]
        arguments["targets"] = [word for word in targets if word not in _CHECK_IDS]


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
    as_json: AsJson = False,
) -> None:
    """Show each server and what is wrong.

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
        print_report(report, console())
    raise Finished(BY_STATUS[failing_status(report, "critical" if fail_on is FailOn.CRITICAL else "warning")])

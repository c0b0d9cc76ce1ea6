from nats_balance.analysis.facts import analyse
from nats_balance.checks.assessment import assess
from nats_balance.cli.exits import BY_STATUS, Finished
from nats_balance.cli.options import AsJson, Invocation, print_json, with_shared_options
from nats_balance.report.build import build_report
from nats_balance.report.terminal import console
from nats_balance.report.text import print_report


@with_shared_options()
def check(invocation: Invocation, as_json: AsJson = False) -> None:
    """Poll once, and show each server and what is wrong.

    Exits 0 for ok or info, 1 for a warning, 2 for critical, and 3 when it cannot tell.

    \b
    Examples:
      nats-balance check nats-0:8222 nats-1:8222 nats-2:8222
      nats-balance check nats-0:8222 --discover --json
      nats-balance check --from incident.json
    """
    snapshot, settings = invocation.snapshot(), invocation.config.checks
    report = build_report(assess(snapshot, analyse(snapshot, settings), settings))
    if as_json:
        print_json(report)
    else:
        print_report(report, console())
    raise Finished(BY_STATUS[report.status])

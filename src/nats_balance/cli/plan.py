from typing import Annotated

import typer

from nats_balance.analysis.facts import analyse
from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.options import AsJson, Invocation, print_json, split_names, with_shared_options
from nats_balance.config.schema import Config
from nats_balance.planner.plan import Plan, make_plan
from nats_balance.planner.questions import find_server, require_a_view
from nats_balance.report.commands import plan_commands
from nats_balance.report.plans import plan_json, print_plan
from nats_balance.report.terminal import console
from nats_balance.snapshot import Snapshot

Drain = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Move every leader off this server; repeat for more.")
]


def plan_for(snapshot: Snapshot, config: Config, drain: list[str] | None) -> Plan:
    domains = analyse(snapshot, config.checks)
    require_a_view(snapshot, domains)
    return make_plan(snapshot, domains, [find_server(domains, name) for name in split_names(drain)])


@with_shared_options()
def plan(
    invocation: Invocation,
    drain: Drain = None,
    commands: Annotated[bool, typer.Option("--commands", help="Print commands for the nats CLI.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the fewest step-downs that balance the leaders.

    It also advises stream moves against skew. It changes nothing, and exits 3 if the cluster is not well.

    \b
    Examples:
      nats-balance plan dns+http://nats-headless:8222
      nats-balance plan --from incident.json --drain nats-2 --commands
    """
    if commands and as_json:
        raise CannotTellError("give either --commands or --json, not both")
    result = plan_for(invocation.snapshot(), invocation.config, drain)
    if as_json:
        print_json(plan_json(result))
    elif commands:
        print("\n".join(plan_commands(result)).strip() or "# Nothing to do.")
    else:
        print_plan(result, console())

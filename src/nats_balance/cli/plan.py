from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import typer

from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import find_server, require_a_view
from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.cli.rates import By, Measure, RatesFrom, Sample, poll_with_rates
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.move_plan import MoveGoal
from nats_balance.planner.plan import Plan, make_plan
from nats_balance.reconcile.filtering import filtered
from nats_balance.report.commands import plan_commands
from nats_balance.report.plans import plan_json, print_plan
from nats_balance.report.terminal import console

Drain = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Move every leader off this server; repeat for more.")
]
Evacuate = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Move every replica off this server; repeat for more."),
]
MoveStreams = Annotated[
    bool, typer.Option("--move-streams", help="Also move replicas, until counts and storage are even.")
]


def plan_for(
    snapshot: Snapshot,
    config: Config,
    drain: list[str] | None,
    goal: MoveGoal | None = None,
    rates: Mapping[Asset, float] | None = None,
) -> Plan:
    domains = analyse(snapshot, config.checks)
    require_a_view(snapshot, domains)
    return make_plan(
        snapshot, domains, [find_server(domains, name) for name in split_names(drain)], goal, rates
    )


def goal_for(
    snapshot: Snapshot,
    config: Config,
    evacuate: list[str] | None,
    move_streams: bool,
    drain: list[str] | None,
) -> MoveGoal:
    """Every stream takes room, so the snapshot is unfiltered. The filters say which may move for evenness."""
    domains = analyse(snapshot, config.checks)
    require_a_view(snapshot, domains)
    if evacuate and not split_names(evacuate):
        raise CannotTellError("--evacuate needs the name of a server")
    for name in split_names(drain):
        # A mistyped name must show before any data has moved.
        find_server(domains, name)
    return MoveGoal(
        emptied=frozenset(find_server(domains, name).full_name for name in split_names(evacuate)),
        even=move_streams,
        may_move=lambda asset: config.filters.admits(asset.account, asset.stream),
    )


@with_shared_options()
def plan(
    invocation: Invocation,
    drain: Drain = None,
    evacuate: Evacuate = None,
    move_streams: MoveStreams = False,
    by: By = Measure.COUNT,
    sample: Sample = None,
    exporter: RatesFrom = None,
    commands: Annotated[bool, typer.Option("--commands", help="Print commands for the nats CLI.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the fewest step-downs that balance the leaders, or the stream moves that a flag asks for.

    It changes nothing. It exits 3 if the cluster is not well, or a server cannot be emptied.

    \b
    Examples:
      nats-balance plan dns+http://nats-headless:8222
      nats-balance plan dns+http://nats-headless:8222 --evacuate nats-4
      nats-balance plan dns+http://nats-headless:8222 --by load --sample 1m
      nats-balance plan --from incident.json --drain nats-2 --commands
    """
    if commands and as_json:
        raise CannotTellError("give either --commands or --json, not both")
    config = invocation.config
    moves_data = bool(evacuate or move_streams)
    snapshot, rates = poll_with_rates(
        invocation.unfiltered() if moves_data else invocation, by, sample, exporter
    )
    if moves_data:
        goal = replace(goal_for(snapshot, config, evacuate, move_streams, drain), rates=rates)
        result = plan_for(snapshot, config, drain, goal, rates)
        if config.filters.active and not result.stream_moves:
            leaving = [*split_names(drain), *split_names(evacuate)]
            leaders = plan_for(filtered(snapshot, config.filters), config, leaving, rates=rates)
            result = replace(leaders, data=result.data, stream_moves=[])
    else:
        result = plan_for(snapshot, config, drain, rates=rates)
    if as_json:
        print_json(plan_json(result))
    elif commands:
        print("\n".join(plan_commands(result)).strip() or "# Nothing to do.")
    else:
        print_plan(result, console())

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import typer

from nats_balance.analysis.facts import analyse
from nats_balance.analysis.lookup import require_a_view
from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.exporter import with_exporters_knowledge
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.cli.rates import By, Measure, RatesFrom, Sample, rates_for
from nats_balance.model.snapshot import Asset
from nats_balance.planner.move_plan import move_goal
from nats_balance.planner.plan import make_plan
from nats_balance.reader.cluster_state import ClusterState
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


def servers_to_evacuate(evacuate: list[str] | None) -> list[str]:
    if evacuate and not split_names(evacuate):
        raise CannotTellError("--evacuate needs the name of a server")
    return split_names(evacuate)


@with_shared_options(takes_accounts=True, takes_accept=True)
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

    It changes nothing. It exits 3 if the cluster is not healthy, or a server cannot be emptied.

    \b
    Examples:
      nats-balance plan dns+http://nats-headless:8222
      nats-balance plan dns+http://nats-headless:8222 --evacuate nats-4
      nats-balance plan dns+http://nats-headless:8222 --by load --sample 1m
      nats-balance plan --from incident.json --drain nats-2 --commands
    """
    if commands and as_json:
        raise CannotTellError("give either --commands or --json, not both")
    invocation = with_exporters_knowledge(invocation, exporter)
    config, drained, evacuated = invocation.config, split_names(drain), servers_to_evacuate(evacuate)
    moves_data = bool(evacuated or move_streams)
    source = invocation.unfiltered() if moves_data else invocation

    async def read() -> tuple[Mapping[Asset, float] | None, ClusterState]:
        async with source.reader() as reader:
            return await rates_for(source, reader, by, sample, exporter), await source.read_state(reader)

    rates, state = asyncio.run(read())
    require_a_view(state.snapshot, state.domains)
    goal = move_goal(state.domains, evacuated, move_streams, config.filters, rates) if moves_data else None
    result = make_plan(state.snapshot, state.domains, drained, goal, rates)
    if moves_data and config.filters.active and not result.stream_moves:
        snapshot = filtered(state.snapshot, config.filters)
        leaders = make_plan(snapshot, analyse(snapshot, config.checks), [*drained, *evacuated], rates=rates)
        result = replace(leaders, data=result.data, stream_moves=[])
    if as_json:
        print_json(plan_json(result))
    elif commands:
        print("\n".join(plan_commands(result)).strip() or "# Nothing to do.")
    else:
        print_plan(result, console())
    if result.data and result.data.held:
        raise result.data.refusal()

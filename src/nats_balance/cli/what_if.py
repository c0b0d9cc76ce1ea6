from typing import Annotated

import typer

from nats_balance.analysis.lookup import find_server, find_zone, require_a_view
from nats_balance.analysis.what_if import predict
from nats_balance.cli.exits import CANNOT_TELL, NO, YES, CannotTellError, Finished
from nats_balance.cli.exporter import ForGates, with_exporters_knowledge
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.planner.replacement import find_room
from nats_balance.report.answer_parts import Moment
from nats_balance.report.prediction import prediction_json, print_prediction
from nats_balance.report.terminal import console


@with_shared_options(takes_accounts=True)
def what_if(
    invocation: Invocation,
    servers: Annotated[
        list[str] | None,
        typer.Option("--lose-server", metavar="NAME", help="A server to lose; repeat for more."),
    ] = None,
    zones: Annotated[
        list[str] | None, typer.Option("--lose-zone", metavar="ZONE", help="A zone to lose; repeat for more.")
    ] = None,
    exporter: ForGates = None,
    as_json: AsJson = False,
) -> None:
    """Show what would stop if servers or zones were lost, and whether the rest have room to replace them.

    Exits 0 if nothing would stop, 1 if something would, and 3 when it cannot tell.

    \b
    Examples:
      nats-balance what-if dns+http://nats-headless:8222 --lose-zone eu-west-1a
      nats-balance what-if --from incident.json --lose-server nats-0 --lose-server nats-3
    """
    server_names, zone_names = split_names(servers), split_names(zones)
    if not server_names and not zone_names:
        raise CannotTellError("say what to lose, with --lose-server or --lose-zone")
    state = with_exporters_knowledge(invocation.unfiltered(), exporter).state()
    snapshot, domains = state.snapshot, state.domains
    require_a_view(snapshot, domains)
    lost = [find_server(domains, name) for name in server_names] + [
        s for zone in zone_names for s in find_zone(domains, zone)
    ]
    prediction = predict(
        snapshot, domains, list({(server.domain, server.name): server for server in lost}.values())
    )
    room = find_room(snapshot, domains, prediction.lost)
    moment = Moment(snapshot.time, saved=invocation.saved_file is not None)
    if as_json:
        print_json(prediction_json(prediction, room, moment))
    else:
        print_prediction(prediction, room, moment, console())
    raise Finished(NO if prediction.stops_something else CANNOT_TELL if prediction.doubts else YES)

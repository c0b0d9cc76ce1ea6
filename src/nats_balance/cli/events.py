from typing import Annotated

import typer

from nats_balance.cli.exporter import EXPORTER_HELP, ask_exporter
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, seconds, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.details_text import EventList, print_events
from nats_balance.report.terminal import console


@with_shared_options(reads=False)
def events(
    invocation: Invocation,
    exporter: Annotated[str, typer.Option(metavar="URL", help=EXPORTER_HELP)] = "http://127.0.0.1:7778",
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far back to go.")] = "1h",
    server: Annotated[str, typer.Option(metavar="NAME", help="Only events about this server.")] = "",
    stream: Annotated[
        str, typer.Option(metavar="[ACCOUNT/]STREAM", help="Only events about this stream and its consumers.")
    ] = "",
    kind: Annotated[
        str, typer.Option("--type", metavar="TYPE", help="Only events of this type, such as stall.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Show a running exporter's timeline: stalls, stops, starts, elections and findings, oldest first.

    \b
    Examples:
      nats-balance events --exporter http://nats-balance:7778 --since 30m --type stall
      nats-balance events --exporter http://nats-balance:7778 --since 1d --json > incident.json
    """
    length = seconds(since, "--since")
    query = {"since": since, "server": server, "stream": stream, "type": kind}
    listed, for_json = ask_exporter(invocation, exporter, ["events"], query, EventList)
    if as_json:
        print_json(for_json)
    else:
        print_events(listed, length, console())

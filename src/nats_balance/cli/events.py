from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.exporter import EXPORTER_HELP, ask_exporter
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, split_names, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.config.values import time_span
from nats_balance.model.events import CHATTY_TYPE
from nats_balance.report.terminal import console
from nats_balance.report.timeline_text import EventList, print_events

_TIME_HELP = "A duration back from now, or a timestamp, which is in UTC unless it says otherwise."


@with_shared_options(reads=False)
def events(
    invocation: Invocation,
    exporter: Annotated[str, typer.Option(metavar="URL", help=EXPORTER_HELP)] = "http://127.0.0.1:7778",
    since: Annotated[
        str,
        typer.Option(metavar="TIME", help=f"{_TIME_HELP} Default: 1h before the end.", show_default=False),
    ] = "",
    until: Annotated[
        str,
        typer.Option(metavar="TIME", help="The end, in the same forms. Default: now.", show_default=False),
    ] = "",
    server: Annotated[str, typer.Option(metavar="NAME", help="Only events about this server.")] = "",
    stream: Annotated[
        str, typer.Option(metavar="[ACCOUNT/]STREAM", help="Only events about this stream and its consumers.")
    ] = "",
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type", metavar="TYPE", help="Only events of this type, such as stall. Repeat it for more."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a running exporter's timeline: stalls, stops, starts, elections and findings, oldest first.

    The changes of each check's status are left out, unless you ask for --json or --type check_status.

    \b
    Examples:
      nats-balance events --exporter http://nats-balance:7778 --since 30m --type stall --type server_stop
      nats-balance events --since 2027-01-31T14:00 --until 2027-01-31T15:30
      nats-balance events --exporter http://nats-balance:7778 --since 1d --json > incident.json
    """
    now = datetime.fromtimestamp(invocation.clock.wall(), UTC)
    try:
        _, end = time_span("", until, now)
        since = since or ((end.replace(microsecond=0) - timedelta(hours=1)).isoformat() if end else "1h")
        start, _ = time_span(since, until, now)
    except ValueError as error:
        raise CannotTellError(f"--{error}") from None
    query = {
        "since": since,
        "until": until,
        "server": server,
        "stream": stream,
        "type": ",".join(split_names(types)),
    }
    listed, for_json = ask_exporter(invocation, exporter, ["events"], query, EventList)
    if until and listed.known_since is None:
        raise CannotTellError("that exporter is too old for --until; upgrade it")
    if as_json:
        print_json(for_json)
    else:
        if not query["type"]:
            listed.events = [event for event in listed.events if event.type != CHATTY_TYPE]
        print_events(listed, start or now, end, console())

from typing import Annotated

import typer

from nats_balance.cli.exporter import FromExporter
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.lookup import look_up
from nats_balance.cli.options import AsJson, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.build_details import stream_answer
from nats_balance.report.details import StreamAnswer
from nats_balance.report.details_text import print_stream
from nats_balance.report.terminal import console


@with_shared_options(takes_accounts=True)
def stream(
    invocation: Invocation,
    name: Annotated[
        str,
        typer.Argument(metavar="[ACCOUNT/]STREAM", help="The account may be left out where that is clear."),
    ],
    exporter: FromExporter = None,
    as_json: AsJson = False,
) -> None:
    """Show one stream: its leader, each replica's own state, its consumers and its findings.

    Exits 0, or 3 when it is not found.

    \b
    Examples:
      nats-balance stream SHOP/ORDERS dns+http://nats-headless:8222
      nats-balance stream ORDERS --exporter http://nats-balance:7778 --json
    """
    answer, for_json = look_up(
        invocation.unfiltered(),
        exporter,
        ["streams", *name.rsplit("/", 1)],
        StreamAnswer,
        lambda catalog: stream_answer(catalog, name),
    )
    if as_json:
        print_json(for_json)
    else:
        print_stream(answer, console())

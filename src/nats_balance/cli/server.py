from typing import Annotated

import typer

from nats_balance.cli.exporter import FromExporter
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.lookup import look_up
from nats_balance.cli.options import AsJson, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.build_details import server_answer
from nats_balance.report.details import ServerAnswer
from nats_balance.report.details_text import print_server
from nats_balance.report.terminal import console


@with_shared_options()
def server(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Or DOMAIN/NAME.")],
    exporter: FromExporter = None,
    as_json: AsJson = False,
) -> None:
    """Show one server: what it holds and leads, its routes, its limits and its findings.

    Exits 0, or 3 when it is not found.

    \b
    Examples:
      nats-balance server nats-1 dns+http://nats-headless:8222
      nats-balance server nats-1 --exporter http://nats-balance:7778
    """
    answer, for_json = look_up(
        invocation, exporter, ["servers", name], ServerAnswer, lambda catalog: server_answer(catalog, name)
    )
    if as_json:
        print_json(for_json)
    else:
        print_server(answer, console())

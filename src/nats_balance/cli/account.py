from typing import Annotated

import typer

from nats_balance.cli.exporter import FromExporter
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.lookup import look_up
from nats_balance.cli.options import AsJson, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.build_account import account_answer
from nats_balance.report.details import AccountAnswer
from nats_balance.report.details_text import print_account
from nats_balance.report.terminal import console


@with_shared_options(takes_accounts=True)
def account(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="ID", help="Its name, or in operator mode its public key.")],
    exporter: FromExporter = None,
    as_json: AsJson = False,
) -> None:
    """Show one account: its use of storage, its limits, its streams and its findings.

    Exits 0, or 3 when it is not found.

    \b
    Examples:
      nats-balance account SHOP dns+http://nats-headless:8222
      nats-balance account SHOP --exporter http://nats-balance:7778 --json
    """
    answer, for_json = look_up(
        invocation.unfiltered(),
        exporter,
        ["accounts", name],
        AccountAnswer,
        lambda catalog: account_answer(catalog, name),
    )
    if as_json:
        print_json(for_json)
    else:
        print_account(answer, console())

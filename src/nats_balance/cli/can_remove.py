from typing import Annotated

import typer

from nats_balance.analysis.lookup import find_server, require_a_view
from nats_balance.analysis.removal import judge_removal
from nats_balance.cli.exits import BY_ANSWER, Finished
from nats_balance.cli.exporter import ForGates, with_exporters_knowledge
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.report.answer_parts import Moment
from nats_balance.report.removal import print_removal, removal_json
from nats_balance.report.terminal import console


@with_shared_options(takes_accounts=True)
def can_remove(
    invocation: Invocation,
    server: Annotated[str, typer.Option(metavar="NAME", help="The server to remove.")],
    exporter: ForGates = None,
    as_json: AsJson = False,
) -> None:
    """Say whether removing a server for good loses nothing.

    It must hold no replica, and the meta group must keep a quorum. Ask while the server still runs.
    With --account, it also finds that account's streams that the server holds and does not run.
    Exits 0 for yes, 1 for no, and 3 when it cannot tell.

    \b
    Example:
      nats-balance can-remove dns+http://nats-headless:8222 --server nats-4
    """
    state = with_exporters_knowledge(invocation.unfiltered(), exporter).state()
    snapshot, domains = state.snapshot, state.domains
    require_a_view(snapshot, domains)
    verdict = judge_removal(snapshot, domains, find_server(domains, server))
    moment = Moment(snapshot.time, saved=invocation.saved_file is not None)
    if as_json:
        print_json(removal_json(verdict, moment))
    else:
        print_removal(verdict, moment, console())
    raise Finished(BY_ANSWER[verdict.safe])

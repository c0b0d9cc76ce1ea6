import asyncio
import time
from typing import Annotated

import typer

from nats_balance.analysis.facts import analyse
from nats_balance.cli.exits import CANNOT_TELL, NO, YES, CannotTellError, Finished
from nats_balance.cli.options import AsJson, Invocation, print_json, seconds, with_shared_options
from nats_balance.config.schema import Config
from nats_balance.planner.plan import why_not_plan
from nats_balance.planner.questions import UnanswerableError, find_server, require_a_view
from nats_balance.planner.what_if import RestartVerdict, judge_restart
from nats_balance.report.outages import print_restart, restart_json, restart_summary
from nats_balance.report.terminal import console, say
from nats_balance.snapshot import Snapshot
from nats_balance.sources.poller import Poller
from nats_balance.text import span

_LOOK_AGAIN_SECONDS = 2
_REPEAT_PROGRESS_SECONDS = 30


@with_shared_options()
def can_restart(
    invocation: Invocation,
    server: Annotated[str, typer.Option(metavar="NAME", help="The server to restart.")],
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="Keep asking for this long, until the answer is yes.")
    ] = "0",
    as_json: AsJson = False,
) -> None:
    """Say whether a server can restart without costing a quorum.

    Exits 0 for yes, 1 for no, and 3 when it cannot tell. R1 and R2 assets are listed and do not block.

    \b
    Example:
      nats-balance can-restart dns+http://nats-headless:8222 --server nats-1 --wait 10m &&
        kubectl delete pod nats-1
    """
    patience, invocation = seconds(wait, "--wait"), invocation.unfiltered()
    if not patience:
        verdict = _judge(invocation.snapshot(), invocation.config, server)
    elif invocation.saved_file:
        raise CannotTellError("a snapshot does not change, so --wait cannot go with --from")
    else:
        verdict = asyncio.run(_wait(invocation.config, server, patience))
    if as_json:
        print_json(restart_json(verdict))
    else:
        print_restart(verdict, console())
    raise Finished({True: YES, False: NO, None: CANNOT_TELL}[verdict.safe])


def _judge(snapshot: Snapshot, config: Config, name: str) -> RestartVerdict:
    domains = analyse(snapshot, config.checks)
    require_a_view(snapshot, domains)
    return judge_restart(snapshot, domains, find_server(domains, name))


async def _wait(config: Config, name: str, patience: float) -> RestartVerdict:
    progress, deadline = console(stderr=True), time.monotonic() + patience
    said, said_at = "", 0.0
    async with Poller(config) as poller:
        while True:
            snapshot = (await poller.poll()).snapshot
            left = deadline - time.monotonic()
            try:
                verdict = _judge(snapshot, config, name)
                if verdict.safe or left <= 0:
                    return verdict
                state = " ".join([restart_summary(verdict), *verdict.doubts])
            except UnanswerableError as error:
                # With the whole cluster in view, waiting will not mend a mistyped name.
                if left <= 0 or (snapshot.domains and not why_not_plan(analyse(snapshot, config.checks))):
                    raise
                state = str(error)
            if state != said or time.monotonic() - said_at > _REPEAT_PROGRESS_SECONDS:
                say(progress, f"Waiting, {span(round(left))} left. {state}")
                said, said_at = state, time.monotonic()
            await asyncio.sleep(min(_LOOK_AGAIN_SECONDS, config.interval, left))

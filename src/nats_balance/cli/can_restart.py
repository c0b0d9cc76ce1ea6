import asyncio
from typing import Annotated

import typer

from nats_balance.analysis.facts import DomainFacts, analyse
from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.analysis.restart import RestartVerdict, judge_restart
from nats_balance.cli.exits import BY_ANSWER, CannotTellError, Finished
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, seconds, with_shared_options
from nats_balance.cli.output import print_failures, print_json
from nats_balance.collect.poller import Poller
from nats_balance.common.clock import Clock
from nats_balance.common.text import span
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Snapshot
from nats_balance.planner.plan import why_not_plan
from nats_balance.report.outages import print_restart, restart_json, restart_summary
from nats_balance.report.terminal import console, say

_LOOK_AGAIN_SECONDS = 2
_REPEAT_PROGRESS_SECONDS = 30


@with_shared_options()
def can_restart(
    invocation: Invocation,
    server: Annotated[str, typer.Option(metavar="NAME", help="The server to restart.")],
    wait: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="Keep asking for this long, until the answer is yes and stays so."
        ),
    ] = "0",
    as_json: AsJson = False,
) -> None:
    """Say whether a server can restart without costing a quorum or a message.

    Exits 0 for yes, 1 for no, and 3 when it cannot tell. R1 and R2 assets are listed and do not block.

    \b
    Example:
      nats-balance can-restart dns+http://nats-headless:8222 --server nats-1 --wait 10m &&
        kubectl delete pod nats-1
    """
    patience, invocation = seconds(wait, "--wait"), invocation.unfiltered()
    if not patience:
        snapshot = invocation.snapshot()
        verdict = _judge(snapshot, analyse(snapshot, invocation.config.checks), server)
    elif invocation.saved_file:
        raise CannotTellError("a snapshot does not change, so --wait cannot go with --from")
    else:
        verdict = asyncio.run(_wait(invocation.config, invocation.clock, server, patience))
    if as_json:
        print_json(restart_json(verdict))
    else:
        print_restart(verdict, console())
    raise Finished(BY_ANSWER[verdict.safe])


def _judge(snapshot: Snapshot, domains: list[DomainFacts], name: str) -> RestartVerdict:
    require_a_view(snapshot, domains)
    return judge_restart(snapshot, domains, find_server(domains, name))


async def _wait(config: Config, clock: Clock, name: str, patience: float) -> RestartVerdict:
    progress, deadline = console(stderr=True), clock.now() + patience
    said, said_at = "", 0.0
    yes_since: float | None = None
    async with Poller(config, clock) as poller:
        while True:
            began = clock.now()
            snapshot = (await poller.poll_until_sure()).snapshot
            print_failures(poller.failures.take())
            domains, left = analyse(snapshot, config.checks), deadline - clock.now()
            try:
                verdict = _judge(snapshot, domains, name)
            except UnanswerableError as error:
                # With the whole cluster in view, waiting will not mend a mistyped name.
                if left <= 0 or (snapshot.domains and not why_not_plan(domains)):
                    raise
                state = str(error)
            else:
                if verdict.safe:
                    # A fault that began just before the first yes must have had time to count.
                    yes_since = clock.now() if yes_since is None else yes_since
                    if began - yes_since >= config.confirm_after:
                        return verdict
                    await clock.sleep(config.confirm_after / 4)
                    continue
                if left <= 0:
                    return verdict
                state = " ".join([restart_summary(verdict), *verdict.doubts])
            yes_since = None
            if state != said or clock.now() - said_at > _REPEAT_PROGRESS_SECONDS:
                say(progress, f"Waiting, {span(round(left))} left. {state}")
                said, said_at = state, clock.now()
            await clock.sleep(min(_LOOK_AGAIN_SECONDS, config.interval, left))

import asyncio
from typing import Annotated

import typer

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.analysis.restart import RestartVerdict
from nats_balance.cli.exits import BY_ANSWER, CannotTellError, Finished
from nats_balance.cli.exporter import ForGates, with_exporters_knowledge
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import AsJson, seconds, version, with_shared_options
from nats_balance.cli.output import print_json
from nats_balance.common.text import span
from nats_balance.model.snapshot import Release, release_of
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.restart_gate import restart_verdict, wait_until_safe
from nats_balance.report.answer_parts import Moment
from nats_balance.report.restart import print_restart, restart_json, restart_progress
from nats_balance.report.terminal import console, say

_REPEAT_PROGRESS_SECONDS = 30


@with_shared_options(takes_accounts=True, takes_accept=True)
def can_restart(
    invocation: Invocation,
    server: Annotated[str, typer.Option(metavar="NAME", help="The server to restart.")],
    wait: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="Keep asking for this long, until the answer is yes and stays so."
        ),
    ] = "0",
    to_version: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="The version of NATS that it will come back as, such as 2.12."),
    ] = None,
    exporter: ForGates = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a server can restart without costing a quorum or a message.

    Exits 0 for yes, 1 for no, and 3 when it cannot tell. A no gives its reasons, each with a step to take.
    R1 and R2 assets that only pause are listed, and do not block.

    \b
    Example:
      nats-balance can-restart dns+http://nats-headless:8222 --server nats-1 --wait 10m &&
        kubectl delete pod nats-1
    """
    timeout = seconds(wait, "--wait")
    release = release_of(version(to_version))
    invocation = with_exporters_knowledge(invocation.unfiltered(), exporter)
    if not timeout:
        state = invocation.state()
        verdict = restart_verdict(state, server, release)
    elif invocation.saved_file:
        raise CannotTellError("a snapshot does not change, so --wait cannot go with --from")
    else:
        verdict, state = asyncio.run(_wait(invocation, server, timeout, release))
    moment = Moment(state.snapshot.time, saved=invocation.saved_file is not None)
    if as_json:
        print_json(restart_json(verdict, moment))
    else:
        print_restart(verdict, moment, console())
    raise Finished(BY_ANSWER[verdict.safe])


async def _wait(
    invocation: Invocation, name: str, timeout: float, to_version: Release
) -> tuple[RestartVerdict, ClusterState]:
    progress, clock = console(stderr=True), invocation.clock
    said, said_at = "", 0.0

    def print_progress(answer: RestartVerdict | UnanswerableError, seconds_left: float) -> None:
        nonlocal said, said_at
        text = restart_progress(answer) if isinstance(answer, RestartVerdict) else str(answer)
        if text != said or clock.now() - said_at > _REPEAT_PROGRESS_SECONDS:
            say(progress, f"Waiting, {span(round(seconds_left))} left. {text}")
            said, said_at = text, clock.now()

    async with invocation.reader() as reader:
        return await wait_until_safe(reader, name, timeout, print_progress, to_version), reader.latest

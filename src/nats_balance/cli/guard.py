import asyncio
import os

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.exporter import ForGates, damage_fetcher
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import with_shared_options
from nats_balance.common.signals import until_signal
from nats_balance.daemon.service import tune_interpreter
from nats_balance.guard.service import guarding


@with_shared_options(listens=True, takes_accounts=True, takes_accept=True)
def guard(invocation: Invocation, exporter: ForGates = None) -> None:
    """Run a Kubernetes admission webhook, which lets one NATS pod stop at a time, and only when that is safe.

    It answers evictions and the StatefulSet controller's deletions at POST /admit. The Helm chart installs it
    with guard.enabled. SIGTERM stops it.

    \b
    Example:
      nats-balance guard dns+http://nats-headless:8222 --web.config.file web.yaml --listen :8443
    """
    if invocation.saved_file:
        raise CannotTellError("guard needs the live cluster; use `can-restart --from` on a snapshot")
    fetch_damage = None if exporter is None else damage_fetcher(invocation.config, exporter)

    async def run() -> None:
        async with (
            invocation.unfiltered().following_restarts().reader() as reader,
            guarding(reader, os.environ, fetch_damage),
        ):
            await asyncio.Event().wait()

    tune_interpreter()
    asyncio.run(until_signal(run()))

import asyncio
import shutil
import signal
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import seconds, with_shared_options
from nats_balance.common.clock import Clock
from nats_balance.common.signals import until_signal
from nats_balance.config.schema import Config
from nats_balance.config.targets import parse_target
from nats_balance.daemon import service
from nats_balance.daemon.loop import PollLoop
from nats_balance.demo.scenario import demo_cluster, keep_busy, stall_now_and_then
from nats_balance.demo.servers import LocalServer

_INTERVAL = 2
_LOAD_WINDOW = 10
_LEAST_SKEWED_BYTES = 2**20


@with_shared_options(serves=True, reads=False)
def demo(
    invocation: Invocation,
    program: Annotated[
        str,
        typer.Option(
            "--nats-server", envvar="NATS_SERVER", metavar="PROGRAM", help="The nats-server to run."
        ),
    ] = "nats-server",
    stall_every: Annotated[
        str, typer.Option(metavar="DURATION", help="The time between two stalls of one server; 0 for none.")
    ] = "40s",
) -> None:
    """Start five local servers with problems, and watch them.

    Everything is on loopback, and the default interval is 2s here. Ctrl-C stops it and removes its files.

    \b
    Example:
      nats-balance demo --nats-server ~/bin/nats-server --listen 127.0.0.1:9000
    """
    found = shutil.which(program)
    if not found:
        raise CannotTellError(
            f"cannot find {program}: put it on PATH, name it with "
            "--nats-server, or run `make demo` in a checkout"
        )
    # A closed terminal must not leave the servers behind either.
    asyncio.run(
        until_signal(
            _run(
                Path(found).absolute(),
                invocation.config,
                invocation.clock,
                seconds(stall_every, "--stall-every"),
            ),
            (signal.SIGTERM, signal.SIGINT, signal.SIGHUP),
        )
    )


async def _run(program: Path, config: Config, clock: Clock, stall_every: float) -> None:
    print("Starting five nats-server processes and making problems in them...", flush=True)
    with tempfile.TemporaryDirectory(prefix="nats-balance-demo-state-") as folder:
        async with demo_cluster(program) as servers:
            config = _for_demo(replace(config, state_dir=config.state_dir or Path(folder)), servers)
            await _watch(PollLoop(config, lambda: config, clock), servers, stall_every)


async def _watch(loop: PollLoop, servers: list[LocalServer], stall_every: float) -> None:
    async with service.listening(loop) as url, asyncio.TaskGroup() as tasks:
        tasks.create_task(loop.run())
        tasks.create_task(keep_busy(servers))
        if stall_every:
            tasks.create_task(stall_now_and_then(servers[-1], stall_every))
        _print_directions(url, servers)


def _for_demo(config: Config, servers: list[LocalServer]) -> Config:
    """Thresholds that suit a cluster with a few megabytes in it, which has only just started."""
    checks = replace(
        config.checks,
        storage_skew=replace(config.checks.storage_skew, min_bytes=_LEAST_SKEWED_BYTES),
        load_imbalance=replace(config.checks.load_imbalance, window=_LOAD_WINDOW),
        frequent_elections=replace(config.checks.frequent_elections, restart_grace=0),
    )
    return replace(
        config,
        targets=tuple(parse_target(server.monitor_url) for server in servers),
        listen=replace(config.listen, host=config.listen.host or "127.0.0.1"),
        interval=_INTERVAL if config.interval == Config().interval else config.interval,
        checks=checks,
    )


def _print_directions(url: str, servers: list[LocalServer]) -> None:
    first = servers[0]
    processes = ", ".join(f"{server.name} {server.process.pid}" for server in servers if server.process)
    print(
        f"""
  Status page   {url}/
  Metrics       {url}/metrics

In another terminal (in a checkout, the command is .venv/bin/nats-balance):

  export NATS_BALANCE_TARGETS={",".join(server.monitor_url for server in servers)}
  export NATS_BALANCE_CHECKS_STORAGE_SKEW_MIN_BYTES={_LEAST_SKEWED_BYTES}
  nats-balance check
  nats-balance stream SHOP/ORDERS
  nats-balance account SHOP
  nats-balance events --exporter {url}
  nats-balance what-if --lose-zone a
  nats-balance plan
  nats-balance plan --by load --exporter {url}
  nats-balance apply --account SHOP={first.client_url("shop")} --account BANK={first.client_url("bank")}

{servers[-1].name} stalls now and then, unless --stall-every is 0: watch the page name it.
To see an outage, kill a server. Process ids: {processes}.
Ctrl-C stops everything.
""",
        flush=True,
    )

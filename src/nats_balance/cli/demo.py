import asyncio
import json
import os
import shutil
import signal
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.invocation import Invocation
from nats_balance.cli.options import seconds, with_shared_options
from nats_balance.common.signals import until_signal
from nats_balance.config.binding import entries
from nats_balance.config.document import read_document
from nats_balance.config.loader import FILE_VARIABLE, ConfigInputs
from nats_balance.config.schema import Config
from nats_balance.daemon import service
from nats_balance.daemon.loop import PollLoop
from nats_balance.demo.directions import directions, settings_for
from nats_balance.demo.scenario import demo_cluster, keep_busy, stall_now_and_then

_INTERVAL = 2
_OTHER_TARGETS = ("NATS_BALANCE_TARGETS", "NATS_BALANCE_CONTEXT")


def _forget_config_variable(_arguments: dict[str, Any]) -> None:
    """It is for the other commands, and may name the file of an earlier demo, which is gone."""
    os.environ.pop(FILE_VARIABLE, None)


@with_shared_options(serves=True, reads=False, prepare=_forget_config_variable)
def demo(
    invocation: Invocation,
    program: Annotated[
        str,
        typer.Option(
            "--nats-server", envvar="NATS_SERVER", metavar="PROGRAM", help="The nats-server to run."
        ),
    ] = "nats-server",
    stall_every: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="Freeze one server for 8 s, again and again, with this pause.",
            show_default=False,
        ),
    ] = "0",
) -> None:
    """Start five local servers with problems, and watch them.

    Everything is on loopback, and by default it polls every 2 s and logs only errors.
    Ctrl-C stops it and removes its files.

    \b
    Example:
      nats-balance demo --nats-server ~/bin/nats-server --listen 127.0.0.1:9000
    """
    found = shutil.which(program)
    if not found:
        raise CannotTellError(
            f"cannot find {program}: put it on PATH, name it with "
            "--nats-server, or in a checkout run `make demo`, with any flags in ARGS='...'"
        )
    # A closed terminal must not leave the servers behind either.
    asyncio.run(
        until_signal(
            _run(
                Path(found).absolute(),
                invocation,
                seconds(stall_every, "--stall-every"),
            ),
            (signal.SIGTERM, signal.SIGINT, signal.SIGHUP),
        )
    )


async def _run(program: Path, invocation: Invocation, stall_every: float) -> None:
    print("Starting five nats-server processes and making problems in them...", flush=True)
    with tempfile.TemporaryDirectory(prefix="nats-balance-demo-state-") as folder:
        async with demo_cluster(program) as servers:
            file = Path(folder) / "demo.yaml"
            # JSON is YAML too.
            file.write_text(json.dumps(settings_for(servers), indent=2))
            config = _config_with(file, invocation.inputs, Path(folder) / "state")
            loop = PollLoop(config, lambda: config, invocation.clock)
            async with service.listening(loop) as url, asyncio.TaskGroup() as tasks:
                tasks.create_task(loop.run())
                tasks.create_task(keep_busy(servers))
                if stall_every:
                    tasks.create_task(stall_now_and_then(servers[-1], stall_every))
                overriding = [name for name in _OTHER_TARGETS if invocation.inputs.environment.get(name)]
                print(directions(url, servers, file, overriding), flush=True)


def _config_with(file: Path, inputs: ConfigInputs, state_dir: Path) -> Config:
    """The file's sections take the place of the user's own, which are about other servers."""
    config = replace(inputs, flags={**inputs.flags, **entries(read_document(file), ())}).load()
    return replace(
        config,
        state_dir=config.state_dir or state_dir,
        listen=replace(config.listen, host=config.listen.host or "127.0.0.1"),
        # The page has the events, and their log lines would push the directions off the screen.
        log_level="error" if config.log_level == Config().log_level else config.log_level,
        interval=_INTERVAL if config.interval == Config().interval else config.interval,
    )

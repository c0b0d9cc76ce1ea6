"""The `nats-balance` command: one file a subcommand."""

import io
import sys
import traceback
from typing import Annotated

import typer

from nats_balance import __version__
from nats_balance.cli import apply, can_restart, check, check_config, demo, plan, serve, snapshot, what_if
from nats_balance.cli.exits import CANNOT_TELL, CannotTellError, Finished
from nats_balance.config.values import ConfigError
from nats_balance.demo.servers import LocalClusterError
from nats_balance.logs import silence_libraries
from nats_balance.planner.questions import UnanswerableError
from nats_balance.sources.snapshot_file import SnapshotFileError
from nats_balance.text import printable

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    # Typer's own tracebacks show local variables, which hold secrets.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (
    check.check,
    serve.serve,
    demo.demo,
    what_if.what_if,
    can_restart.can_restart,
    plan.plan,
    apply.apply,
    snapshot.snapshot,
    check_config.check_config,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nats-balance {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Balance and Raft health of a NATS JetStream system: see it, alert on it, fix it.

    \b
    Examples:
      nats-balance demo
      nats-balance check nats-0:8222 nats-1:8222 nats-2:8222
      nats-balance serve dns+http://nats-headless:8222
    """


def main() -> None:
    silence_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="nats-balance")
    except Finished as finished:
        sys.exit(finished.code)
    except (CannotTellError, ConfigError, SnapshotFileError, LocalClusterError, UnanswerableError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
    except SystemExit as stop:
        # Typer exits 1 or 2 on bad usage, which would read as a verdict.
        if stop.code not in (1, 2):
            raise
    except Exception:
        traceback.print_exc()
    sys.exit(CANNOT_TELL)

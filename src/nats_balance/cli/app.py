"""The commands together, and how each kind of failure ends them."""

import contextlib
import difflib
import errno
import io
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from nats_balance import __version__
from nats_balance.cli.exits import CANNOT_TELL, Finished
from nats_balance.common.failures import UserError
from nats_balance.common.text import printable, without_credentials

if TYPE_CHECKING:
    from nats_balance.common.clock import Clock
    from nats_balance.transport.connector import Connector

COMMANDS = {
    "check": "Show what is wrong, and each server.",
    "serve": "Run the exporter: /metrics, a status page and probes.",
    "demo": "Start five local servers with problems, and watch them.",
    "stream": "Show one stream, with each replica's own state.",
    "server": "Show one server, with what it holds and leads.",
    "account": "Show one account, with its streams, use and limits.",
    "events": "Show a running exporter's timeline.",
    "runbook": "Print the runbook of a check or an alert, or a guide.",
    "what-if": "Show what the loss of servers or zones would stop.",
    "can-restart": "Say whether a server can restart.",
    "can-remove": "Say whether a server can be removed for good.",
    "plan": "List the step-downs and stream moves that would balance the servers.",
    "apply": "Make those step-downs and stream moves.",
    "verify": "Read and compare the messages of each copy.",
    "repair": "Rebuild a stream's damaged copies from a verified one.",
    "roll": "Restart or upgrade every server in turn.",
    "guard": "Run the Kubernetes webhook that asks before a NATS pod is stopped.",
    "snapshot": "Save one poll to a file.",
    "check-config": "Check the settings and the files they name.",
}
"""Each is a function in a module of the same name, which is imported only when it is needed."""
_OUTPUT_ERRORS = (errno.ENOSPC, errno.EPIPE, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        name, own = cmd_name.replace("-", "_"), typer.Typer(add_completion=False, rich_markup_mode=None)
        own.command(short_help=COMMANDS[cmd_name])(getattr(import_module(f"nats_balance.cli.{name}"), name))
        return get_command(own)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        nearest = difflib.get_close_matches(args[0], COMMANDS, 1)
        if args[0] not in COMMANDS and nearest and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest[0]!r}?")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _masked_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _masked_usage_errors():
            return super().invoke(ctx)


@contextlib.contextmanager
def _masked_usage_errors() -> Iterator[None]:
    """Mask usage errors, because they quote the arguments, which may hold a password."""
    try:
        yield
    except Exception as error:
        if isinstance(message := getattr(error, "message", None), str):
            error.message = without_credentials(message)  # type: ignore[attr-defined]
        raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    # Typer's own tracebacks show local variables, which hold secrets.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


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


def run(clock: "Clock | None" = None, connector: "Connector | None" = None) -> None:
    """Run the command that sys.argv names, and exit. By default it uses real time and the network."""
    # They log in another format, quote raw requests and replies, and repeat what we report ourselves.
    for library in ("aiohttp", "nats", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="nats-balance", obj=(clock, connector))
        finally:
            sys.stdout.flush()
    except Finished as finished:
        sys.exit(finished.code)
    except UserError as error:
        print(f"error: {printable(without_credentials(str(error)))}", file=sys.stderr)
        for line in error.details:
            print(f"  {printable(line)}", file=sys.stderr)
    except OSError as error:
        if error.errno not in _OUTPUT_ERRORS:
            traceback.print_exc()
        else:
            print(f"error: cannot write the output: {error.strerror}", file=sys.stderr)
            # Or Python would try to write it once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SystemExit as stop:
        # Typer exits 1 or 2 on bad usage, which would read as a verdict.
        if stop.code not in (1, 2):
            raise
    except Exception:
        traceback.print_exc()
    sys.exit(CANNOT_TELL)

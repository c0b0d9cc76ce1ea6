"""The arguments that commands share."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.invocation import Invocation, load_config
from nats_balance.common.clock import Clock
from nats_balance.common.text import listing
from nats_balance.config import contexts
from nats_balance.config.document import Node
from nats_balance.config.fields import specs
from nats_balance.config.loader import FILE_VARIABLE, ConfigInputs
from nats_balance.config.schema import LOG_FORMATS, LOG_LEVELS, Config
from nats_balance.config.values import duration, stream_names
from nats_balance.model.snapshot import release_of
from nats_balance.transport.connector import Connector

Command = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_Accounts = Annotated[
    list[str] | None,
    typer.Option(
        "--account",
        metavar="ID=URL",
        help="An account's id, and its own nats:// URL or context:NAME. Repeat it for more accounts, "
        "or use `accounts` in the config.",
    ),
]

_Accept = Annotated[
    list[str] | None,
    typer.Option(
        "--accept",
        metavar="ACCOUNT/STREAM",
        help="A last resort: this stream and its consumers do not block. Repeat it for more streams.",
    ),
]

_FLAGS = {
    "listen": ("--listen", "HOST:PORT"),
    "web_config_file": ("--web.config.file", "FILE"),
    "state_dir": ("--state-dir", "DIR"),
    "interval": ("--interval", "DURATION"),
    "timeout": ("--timeout", "DURATION"),
    "log_level": ("--log-level", "LEVEL"),
    "log_format": ("--log-format", "FORMAT"),
}
_ALIASES = {"listen": ("--web.listen-address",)}
_FOR_LISTENING = ("listen", "web_config_file")
_FOR_SERVING = (*_FOR_LISTENING, "state_dir", "interval")
_COMPLETIONS = {"log_level": lambda: LOG_LEVELS, "log_format": lambda: LOG_FORMATS}
_TARGETS_HELP = (
    "host:8222, http(s)://host:8222, dns+http(s)://name:8222, nats://user:password@host:4222 or tls://..."
)


def seconds(text: str, flag: str) -> float:
    try:
        return duration(0)(text)
    except ValueError as error:
        raise CannotTellError(f"{flag}: {error}") from None


def version(text: str | None) -> str:
    """Return the value of --to-version, as a server would give it. Empty if there is none."""
    if text is not None and not release_of(text.strip()):
        raise CannotTellError(f"--to-version: expected a version such as 2.12.8, and not {text!r}")
    return (text or "").strip().removeprefix("v")


def split_names(values: list[str] | None) -> list[str]:
    """Return an option's values, given by repeating it or with commas."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def with_shared_options(
    *,
    serves: bool = False,
    listens: bool = False,
    reads: bool = True,
    takes_accounts: bool = False,
    takes_accept: bool = False,
    prepare: Callable[[dict[str, Any]], None] | None = None,
) -> Callable[[Command], Command]:
    """Replace a command's first parameter, an Invocation, with the shared arguments.

    `prepare` may change the arguments before they are used.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(typer_context: typer.Context, **arguments: Any) -> None:
            if prepare:
                prepare(arguments)
            command(_invocation(arguments, *typer_context.obj), **arguments)

        shared = _shared_parameters(_FOR_SERVING if serves else _FOR_LISTENING if listens else (), reads)
        if takes_accounts:
            shared = {"accounts": _Accounts} | shared
        if takes_accept:
            shared = {"accept": _Accept} | shared
        own = [
            p.replace(kind=p.KEYWORD_ONLY) for p in list(inspect.signature(command).parameters.values())[1:]
        ]
        parameters = [
            inspect.Parameter("typer_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context),
            *own,
            *(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a)
                for name, a in shared.items()
            ),
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _shared_parameters(shown: tuple[str, ...], reads: bool) -> dict[str, Any]:
    known = specs(Config)
    shared: dict[str, Any] = {}
    if reads:
        targets_help = f"{_TARGETS_HELP} Default: {known['targets'].default}."
        shared["targets"] = Annotated[
            list[str] | None, typer.Argument(metavar="[TARGET]...", help=targets_help, show_default=False)
        ]
        shared["context"] = Annotated[
            str | None, typer.Option("--context", metavar="NAME", help=known["context"].help)
        ]
        shared["saved"] = Annotated[
            Path | None,
            typer.Option("--from", metavar="SNAPSHOT", help="Read a saved poll, not the servers."),
        ]
        shared["discover"] = Annotated[
            bool | None,
            typer.Option("--discover/--no-discover", help=known["discover"].help, show_default=False),
        ]
    shared["config"] = Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help=f"YAML settings; or set {FILE_VARIABLE}.")
    ]
    for key, (flag, metavar) in _FLAGS.items():
        # Every command takes every flag, so that one set of arguments fits them all.
        text = known[key].help + (f" Default: {known[key].default}." if known[key].default else "")
        shared[key] = Annotated[
            str | None,
            typer.Option(
                flag,
                *_ALIASES.get(key, ()),
                metavar=metavar,
                help=text,
                hidden=key in _FOR_SERVING and key not in shown,
                autocompletion=_COMPLETIONS.get(key),
            ),
        ]
    return shared


def accepted_streams(values: list[str]) -> list[str]:
    try:
        return [name for value in values for name in stream_names(value)]
    except ValueError as error:
        raise CannotTellError(f"--accept: {error}") from None


def _invocation(arguments: dict[str, Any], clock: Clock | None, connector: Connector | None) -> Invocation:
    """Take the shared arguments out of `arguments`."""
    flags = {
        key: Node(value, flag)
        for key, (flag, _) in _FLAGS.items()
        if (value := arguments.pop(key)) is not None
    }
    if (discover := arguments.pop("discover", None)) is not None:
        flags["discover"] = Node(str(discover), "--discover")
    if targets := arguments.pop("targets", None):
        flags["targets"] = Node(
            [Node(text, f"argument {number}") for number, text in enumerate(targets, 1)], "arguments"
        )
    if (context := arguments.pop("context", None)) is not None:
        # To the nats CLI too, an empty name means the current context.
        flags["context"] = Node(context.strip() or contexts.CURRENT, "--context")
    saved = arguments.pop("saved", None)
    if saved and (targets or context is not None):
        raise CannotTellError(f"give either {'targets' if targets else '--context'} or --from, not both")
    inputs = ConfigInputs(arguments.pop("config"), os.environ, flags, arguments.pop("accounts", None) or ())
    for name, nearest in inputs.misspelt_variables().items():
        print(f"warning: {name} is not a setting; did you mean {nearest}?", file=sys.stderr)
    config = inputs.load() if saved else load_config(inputs)
    config = replace(config, accept=(*config.accept, *accepted_streams(arguments.pop("accept", None) or [])))
    if config.context not in (None, contexts.CURRENT) and (
        names := contexts.overriding_variables(os.environ)
    ):
        warning = f"warning: as in the nats CLI, the context is overridden by {listing(names, 10)}"
        print(warning, file=sys.stderr)
    if config.context and (names := contexts.ignored_variables(os.environ)):
        advice = "use a creds or nkey file, and a URL that can be reached directly"
        print(f"warning: unlike the nats CLI, this ignores {listing(names)}; {advice}", file=sys.stderr)
    return Invocation(inputs, config, saved, clock or Clock(), connector or Connector())

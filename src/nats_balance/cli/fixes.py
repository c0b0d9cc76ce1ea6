"""Completes the commands in a remedy, so that they reach the servers that this command has read."""

import re
from collections.abc import Callable, Sequence

from nats_balance.cli.invocation import Invocation
from nats_balance.common.shell import shell_line
from nats_balance.common.text import without_credentials
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import TargetStatus

_COMMAND = re.compile(r"`(nats-balance ([a-z-]+)[^`]*)`")
_ASK_AN_EXPORTER = ("check", "events", "server", "stream", "account")
_TAKE_ACCOUNTS = ("repair", "apply", "verify", "can-restart", "can-remove")


def command_completer(
    invocation: Invocation, exporter: str | None, exporters_targets: Sequence[TargetStatus] = ()
) -> Callable[[str], str]:
    """What the environment sets holds for the next command too, so only arguments are repeated."""

    def completed(found: re.Match[str]) -> str:
        words = _arguments_for(found[2], invocation, exporter, exporters_targets)
        return f"`{' '.join([found[1], *(shell_line(without_credentials(word)) for word in words)])}`"

    return lambda remedy: _COMMAND.sub(completed, remedy)


def _arguments_for(
    command: str, invocation: Invocation, exporter: str | None, exporters_targets: Sequence[TargetStatus]
) -> list[str]:
    if command == "runbook":
        return []
    inputs, config = invocation.inputs, invocation.config
    words = ["--config", str(inputs.file)] if inputs.file else []
    if exporter is not None and command in _ASK_AN_EXPORTER:
        return [*words, "--exporter", exporter]
    if command == "events":
        return words
    if invocation.saved_file:
        # A change needs the live servers, which a snapshot does not name for sure.
        return words if command in ("repair", "apply") else [*words, "--from", str(invocation.saved_file)]
    if "context" in inputs.flags:
        words += ["--context", config.context or ""]
    elif (typed := inputs.flags.get("targets")) and isinstance(typed.value, list):
        words += [str(node.value) for node in typed.value]
    elif exporter is not None and config.targets == Config().targets:
        words += [status.target for status in exporters_targets]
    if "discover" in inputs.flags:
        words.append("--discover" if config.discover else "--no-discover")
    if command in _TAKE_ACCOUNTS:
        words += [word for flag in inputs.account_flags for word in ("--account", flag)]
    return words

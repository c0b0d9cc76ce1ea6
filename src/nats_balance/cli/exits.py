"""Exit codes."""

from nats_balance.checks.model import Status

YES, NO, CANNOT_TELL = 0, 1, 3
BY_STATUS: dict[Status, int] = {"ok": 0, "info": 0, "warning": 1, "critical": 2, "unknown": CANNOT_TELL}


class Finished(Exception):  # noqa: N818
    """A command's verdict. Not typer.Exit, whose codes cannot be told from those for bad usage."""

    def __init__(self, code: int) -> None:
        self.code = code


class CannotTellError(Exception):
    """Ends a command with this message and CANNOT_TELL."""

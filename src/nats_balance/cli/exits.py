"""Exit codes."""

from nats_balance.common.failures import UserError

YES, NO, CANNOT_TELL = 0, 1, 3
BY_ANSWER = {True: YES, False: NO, None: CANNOT_TELL}
BY_STATUS: dict[str, int] = {"ok": 0, "info": 0, "warning": 1, "critical": 2, "unknown": CANNOT_TELL}


class Finished(Exception):  # noqa: N818
    """A command's verdict. Not typer.Exit, whose codes cannot be told from those for bad usage."""

    def __init__(self, code: int) -> None:
        self.code = code


class CannotTellError(UserError):
    """Ends a command with this message and CANNOT_TELL."""

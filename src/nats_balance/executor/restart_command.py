"""The operator's command that restarts one server."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable

from nats_balance.common.clock import Clock
from nats_balance.common.failures import UserError
from nats_balance.executor.tasks import StopError

_PLACEHOLDER = "{server}"
_STDERR = 2
_SECONDS_TO_END = 5


class RestartCommand:
    def __init__(self, text: str) -> None:
        """Split it into words, once. Raises UserError."""
        try:
            self.words = shlex.split(text)
        except ValueError as error:
            raise UserError(f"--restart: {str(error).lower()}") from None
        if not self.words:
            raise UserError("--restart: the command is empty")

    def __str__(self) -> str:
        return " ".join(word if word == _PLACEHOLDER else shlex.quote(word) for word in self.words)

    def require_usable(self, names: Iterable[str]) -> None:
        for name in names:
            program = self._words_for(name)[0]
            if not shutil.which(program):
                raise UserError(f"--restart: {program!r} is no program that can be run; no shell is used")
            if name.startswith("-") and any(word.startswith(_PLACEHOLDER) for word in self.words):
                raise UserError(f"the server name {name!r} would read as an option; use NATS_BALANCE_SERVER")

    def start(self, name: str) -> subprocess.Popen[bytes]:
        try:
            # In a session of its own, so that Ctrl-C does not cut a restart in half.
            return subprocess.Popen(
                self._words_for(name),
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                env=os.environ | {"NATS_BALANCE_SERVER": name},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise StopError(f"the command for {name} could not be started: {error}") from None

    def _words_for(self, name: str) -> list[str]:
        return [word.replace(_PLACEHOLDER, name) for word in self.words]


async def end(process: subprocess.Popen[bytes], clock: Clock) -> None:
    """End a command and what it has started, so that it cannot stop its server during a later run."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        deadline = clock.now() + _SECONDS_TO_END
        while process.poll() is None and clock.now() < deadline:
            await clock.sleep(0.05)

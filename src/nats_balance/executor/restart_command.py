"""The operator's command that restarts one server."""

import contextlib
import errno
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence

from nats_balance.common.clock import Clock
from nats_balance.common.failures import UserError
from nats_balance.executor import command_keeper
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Server

_PLACEHOLDER = "{server}"
_HAS_ABSTRACT_SOCKETS = sys.platform == "linux"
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
        for name, servers in Counter(names).items():
            if servers > 1:
                raise UserError(
                    f"servers in several domains are named {name}, and the command gets only the name. "
                    "Roll one domain at a time: give only its ports, or --skip the others as DOMAIN/NAME"
                )
            program = self._words_for(name)[0]
            if not shutil.which(program):
                raise UserError(f"--restart: {program!r} is no program that can be run; no shell is used")
            if name.startswith("-") and any(word.startswith(_PLACEHOLDER) for word in self.words):
                raise UserError(f"the server name {name!r} would read as an option; use NATS_BALANCE_SERVER")

    def start(self, server: Server) -> "RunningCommand":
        try:
            return RunningCommand(self._words_for(server.name), server)
        except (OSError, ValueError) as error:
            raise StopError(f"the command for {server.name} could not be started: {error}") from None

    def _words_for(self, name: str) -> list[str]:
        return [word.replace(_PLACEHOLDER, name) for word in self.words]


class RunningCommand:
    """It outlasts the roll, because half a restart would leave the server down."""

    def __init__(self, words: Sequence[str], server: Server) -> None:
        # Not a pipe, whose end would kill the command at its next line.
        self._output, self._read_up_to = tempfile.TemporaryFile("a+b"), 0  # noqa: SIM115
        with socket.socket(socket.AF_UNIX) as sign:
            if _HAS_ABSTRACT_SOCKETS:
                sign.bind(_sign_of(server))
            self.process = subprocess.Popen(
                [sys.executable, "-I", command_keeper.__file__, *words],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=os.environ | {"NATS_BALANCE_SERVER": server.name},
                pass_fds=[sign.fileno()],
                start_new_session=True,
            )

    def new_lines(self) -> list[str]:
        has_ended, file = self.process.poll() is not None, self._output.fileno()
        data = os.pread(file, os.fstat(file).st_size - self._read_up_to, self._read_up_to)
        data = data if has_ended else data[: data.rfind(b"\n") + 1]
        self._read_up_to += len(data)
        return data.decode(errors="replace").splitlines()

    async def end(self, clock: Clock) -> None:
        """End it and what it has started, so that it cannot stop its server during a later run."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = clock.now() + _SECONDS_TO_END
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)
                while clock.now() < deadline:
                    await clock.sleep(0.05)
                    self.process.poll()
                    os.killpg(self.process.pid, 0)

    def close(self) -> None:
        self._output.close()


def has_running_command(server: Server) -> bool:
    """Whether an earlier roll on this machine has left one, which has yet to stop the server's process."""
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            if _HAS_ABSTRACT_SOCKETS:
                probe.bind(_sign_of(server))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False


def _sign_of(server: Server) -> str:
    return f"\0nats-balance roll {server.id[:64]}"

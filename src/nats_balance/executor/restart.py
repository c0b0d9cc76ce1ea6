"""Restarts one server, and follows it until it is back and its copies are healthy."""

from dataclasses import dataclass

from nats_balance.analysis.recovery import sole_copies, why_not_recovered, why_sole_copies_are_lost
from nats_balance.common.clock import Clock
from nats_balance.common.text import span
from nats_balance.executor.events import CommandPrinted, Emit
from nats_balance.executor.restart_command import RestartCommand, RunningCommand
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.model.snapshot import Asset, Server
from nats_balance.planner.roll import runs_version
from nats_balance.reader.cluster_state import ClusterState

_ASK = "`nats-balance check` says what to do"


@dataclass(frozen=True)
class RestartOptions:
    command: RestartCommand
    to_version: str
    """Empty if any will do."""
    command_timeout: float
    wait: float
    """For a yes, and for a server to be back and healthy once its command has ended."""


class RestartTask(Task):
    def __init__(
        self, server: Server, state: ClusterState, options: RestartOptions, clock: Clock, emit: Emit
    ) -> None:
        super().__init__(server.full_name)
        self.server, self._options, self._clock, self._emit = server, options, clock, emit
        self.has_command_failed = False
        domain = state.domain_of(Asset(server.domain))
        assert domain
        self._sole_copies = sole_copies(state.snapshot, domain, server.name)
        self._running: RunningCommand | None = None
        self._deadline = 0.0
        self._awaited = "its command is running"

    @property
    def way(self) -> tuple[str | None, str]:
        return self.server.name, self.server.name

    @property
    def title(self) -> str:
        return self.server.name

    @property
    def progress(self) -> str:
        return self._awaited

    @property
    def if_interrupted(self) -> str:
        if self._running and self._running.process.poll() is None:
            return f"its command goes on, as process {self._running.process.pid}"
        return self._awaited

    async def start(self) -> None:
        self.become(State.RESTARTING)
        self._running = self._options.command.start(self.server)
        self._deadline = self._clock.now() + self._options.command_timeout

    async def follow(self, cluster: ClusterState) -> None:
        try:
            await self._follow_command()
            if self._running is None:
                self._follow_server(cluster)
        except StopError as error:
            self.become(State.FAILED)
            self._awaited = str(error)
            raise

    async def abandon(self) -> None:
        """Let the command end, because half a restart would leave the server down."""
        try:
            while self._running:
                await self._follow_command()
                await self._clock.sleep(0.1)
        except StopError as error:
            self._awaited = str(error)
        else:
            self._awaited = "the roll stopped before it was healthy again"
        self.become(State.FAILED)

    async def _follow_command(self) -> None:
        running, name = self._running, self.server.name
        if running is None:
            return
        code = running.process.poll()
        for line in running.new_lines():
            self._emit(CommandPrinted(line))
        if code is None and self._clock.now() < self._deadline:
            return
        running.close()
        self._running, self._deadline = None, self._clock.now() + self._options.wait
        self.has_command_failed = code != 0
        if code is None:
            await running.end(self._clock)
            timeout = span(self._options.command_timeout)
            raise StopError(
                f"the command for {name} took more than {timeout} (--command-timeout), and was ended"
            )
        if code:
            raise StopError(f"the command for {name} exited with {code}")

    def _follow_server(self, cluster: ClusterState) -> None:
        name, version = self.server.name, self._options.to_version
        domain = cluster.domain_of(Asset(self.server.domain))
        server = domain.members.get(name) if domain else None
        if domain is None or server is None or not server.answered:
            self._awaited = "it does not answer yet"
        elif server.id == self.server.id:
            self._awaited = "it is still the same process, although its command has ended"
        elif version and not runs_version(server, version):
            raise StopError(f"{name} has come back as {server.version}, and not as {version}")
        elif self.state is State.RESTARTING:
            self._awaited = "it is back, and its copies are being compared"
            self.become(State.CONFIRMING)
            return
        elif reason := why_not_recovered(domain, name):
            self._awaited = reason
        elif reason := why_sole_copies_are_lost(self._sole_copies, self.server, domain):
            raise StopError(f"{reason}. Check that its command keeps the server's disk")
        else:
            self.become(State.RESTARTED, f"It runs {server.version}, and its copies are healthy.")
            return
        if self._clock.now() > self._deadline:
            wait = span(self._options.wait)
            raise StopError(f"{name} has not recovered within {wait} (--wait): {self._awaited}. {_ASK}")

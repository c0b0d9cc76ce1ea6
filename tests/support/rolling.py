"""The operator's side of a roll: a command that restarts one of the test's servers."""

import asyncio
import os
import shlex
import signal
import sys

from tests.support.exporter import COMMAND, run_cli
from tests.support.health import health_error
from tests.support.processes import running

QUICK = {"NATS_BALANCE_CONFIRM_AFTER": "1s"}
LAME_DUCK = {"lame_duck_grace_period": "1s", "lame_duck_duration": "30s"}
_SCRIPT = """
import os, socket, sys
assert os.environ["NATS_BALANCE_SERVER"] == sys.argv[2]
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as line:
    line.sendall(sys.argv[2].encode() + b"\\n")
    sys.exit(int(line.recv(9)))
"""


async def stop_gently(server):
    await asyncio.to_thread(server.stop, signal.SIGUSR2)


class Operator:
    """The command only passes the name on, because the servers are the test's own processes."""

    def __init__(self, lab, cluster, program):
        self._lab, self._cluster, self._program = lab, cluster, program
        self.asked = []
        self.unhealthy_when_asked = []
        """Other servers, by their own /healthz."""
        self.instead = {}
        """By name, an async function of the server to replace its next restart. It gives the exit code."""

    @classmethod
    async def of(cls, lab, cluster, program=None):
        """With `program`, each server comes back as that."""
        self, port, script = cls(lab, cluster, program), lab.ports.take(), lab.folder / "restart.py"
        script.write_text(_SCRIPT)
        self.command = f"{shlex.join([sys.executable, str(script), str(port)])} {{server}}"
        lab.stack.callback((await asyncio.start_server(self._serve, "127.0.0.1", port)).close)
        return self

    async def restart(self, server):
        await stop_gently(server)
        server.program = self._program or server.program
        server.start()
        return 0

    def roll(self, *arguments, **options):
        return run_cli(*self._arguments(arguments), env=QUICK, **options)

    def start_roll(self, *arguments, env=QUICK):
        """Gives the process. Its output is in roll.log."""
        command = (*COMMAND, *self._arguments(arguments))
        environment = os.environ | env
        return self._lab.stack.enter_context(
            running(self._lab.folder / "roll.log", *command, env=environment)
        )

    def _arguments(self, arguments):
        return "roll", "--json", "--restart", self.command, *arguments

    async def _serve(self, reader, writer):
        name = (await reader.readline()).decode().removesuffix("\n")
        for other in self._cluster.without(name):
            if not other.running or await health_error(other):
                self.unhealthy_when_asked.append(other.name)
        self.asked.append(name)
        code = await self.instead.pop(name, self.restart)(self._cluster.named(name))
        writer.write(str(code).encode())
        writer.close()


def statuses(result):
    return {row["server"]: (row["status"], row["state"]) for row in result.json["servers"]}


async def start(lab, cluster):
    for server in cluster:
        server.settings |= LAME_DUCK
    await lab.start(cluster)
    return cluster, await Operator.of(lab, cluster)


async def expected_order(cluster):
    leader = await cluster.meta_leader()
    return [*cluster.without(leader).names, leader]

"""The exporter under test: in this process, a poll at a time, or as the real command."""

import asyncio
import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

import aiohttp
import pytest

from nats_balance.cli import app
from nats_balance.common.clock import Clock
from nats_balance.config.binding import Binder
from nats_balance.config.document import Node
from nats_balance.config.schema import Config
from nats_balance.daemon.monitor import Monitor
from nats_balance.demo.servers import LocalClusterError, Ports, eventually
from tests.support.clock import SimulatedClock
from tests.support.processes import running
from tests.support.scrape import Scrape

COMMAND = (sys.executable, "-m", "nats_balance")


def configure(**settings):
    """A Config from settings in the shape of the file."""

    def node(value):
        if isinstance(value, dict):
            return Node({key: node(item) for key, item in value.items()}, "test")
        return Node([node(item) for item in value] if isinstance(value, list) else str(value), "test")

    return Binder(Config).section(Config, node(settings))


class Watcher:
    """Polls when the test says so, which makes "between two polls" exact."""

    def __init__(self, targets, clock=None, before_poll=lambda: None, connector=None, **settings):
        defaults = {"interval": 1, "quiet_polls": os.environ.get("NATS_BALANCE_QUIET_POLLS", "auto")}
        config = configure(targets=list(targets), **defaults | settings)
        self.monitor = Monitor(config, clock or Clock(), connector)
        self.before_poll = before_poll
        self.report = self.scrape = None

    async def poll(self):
        self.before_poll()
        publication = await self.monitor.poll()
        self.report, self.scrape = json.loads(publication.report_json), Scrape(publication.metrics.decode())
        return self.scrape

    async def until(self, condition, timeout=90):
        """Poll until `condition(scrape)` holds."""

        async def met():
            await asyncio.sleep(0.1)
            return condition(await self.poll())

        try:
            await eventually(met, "a condition on the metrics", timeout)
        except LocalClusterError as error:
            raise AssertionError(
                f"{error}; {self.scrape.elections}; the last report: "
                f"{self.report['problems']} "
                f"{[check for check in self.report['checks'] if check['status'] != 'ok']}"
            ) from None
        return self.scrape

    async def until_healthy(self):
        def healthy(scrape):
            current = {(own["check"], own["status"]) for own, value in scrape.select("check_status") if value}
            return {pair for pair in current if pair[0] in HEALTH_CHECKS} == {
                (check, "ok") for check in HEALTH_CHECKS
            }

        return await self.until(healthy)

    def messages(self, check):
        return " ".join(
            f["message"] for entry in self.report["checks"] if entry["id"] == check for f in entry["findings"]
        )


HEALTH_CHECKS = (
    "meta_peer_lost",
    "meta_no_leader",
    "group_leaderless",
    "group_degraded",
    "server_unreachable",
    "storage_pressure",
    "replica_diverged",
)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def check(self, name):
        """From `check --json`; empty if it is left out."""
        return next((check for check in self.json["checks"] if check["id"] == name), {})

    def findings(self, name, *labels):
        return {tuple(map(finding.get, labels)) for finding in self.check(name).get("findings", ())}


async def run_cli(*arguments, env=None, stdin="", command=COMMAND, cwd=None, at_prompt=None):
    """`at_prompt` is awaited once the command has asked its question."""
    process = await asyncio.create_subprocess_exec(
        *command,
        *map(str, arguments),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | (env or {}),
        cwd=cwd,
    )
    try:
        if at_prompt:
            await process.stderr.readuntil(b"[y/N]")
            await at_prompt()
        out, err = await process.communicate(stdin.encode())
    finally:
        if process.returncode is None:
            process.kill()
    assert b"Traceback" not in err, err.decode()
    return Finished(process.returncode, out.decode(), err.decode())


async def run_here(*arguments, env=None):
    """Like `run_in_process`, but in a thread, so that the test's simulated servers can answer."""
    return await asyncio.to_thread(run_in_process, *arguments, env=env)


def run_in_process(*arguments, env=None, clock=None, connector=None):
    """Like `run_cli`, but on a simulated clock, so it takes no time."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.multiple(sys, argv=["nats-balance", *map(str, arguments)], stdout=out, stderr=err),
        mock.patch.dict(os.environ, env or {}),
        pytest.raises(SystemExit) as stop,
    ):
        app.run(clock or SimulatedClock(), connector)
    finished = Finished(stop.value.code or 0, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert "Traceback" not in finished.err, finished.err
    return finished


class Daemon:
    def __init__(self, process, port, log_file):
        self.process, self.port, self.url, self._log_file = (
            process,
            port,
            f"http://127.0.0.1:{port}",
            log_file,
        )

    @property
    def log(self):
        return self._log_file.read_text()

    async def get(self, path):
        """Status and text; status 0 while nothing listens."""
        assert self.process.poll() is None, self.log
        try:
            async with aiohttp.request("GET", self.url + path) as response:
                return response.status, await response.text()
        except aiohttp.ClientConnectionError:
            return 0, ""

    async def scrape(self):
        return Scrape((await self.get("/metrics"))[1])

    async def json(self, path):
        status, text = await self.get(path)
        assert status == 200, text
        return json.loads(text)

    async def events(self, kind=""):
        return (await self.json(f"/api/events?type={kind}"))["events"]

    async def findings(self, check):
        return (await self.json(f"/api/findings/{check}"))["findings"]

    async def until(self, condition):
        async def met():
            scrape = await self.scrape()
            return scrape if condition(scrape) else None

        return await eventually(met, "a condition on the daemon's metrics")

    async def until_ready(self):
        return await self.until(lambda scrape: scrape.value("last_poll_timestamp_seconds"))

    async def until_operations(self, *changes):
        async def are_there():
            return tuple(event["change"] for event in await self.events("operation")) == changes

        await eventually(are_there, f"the operation events {changes}")

    async def until_logged(self, text):
        async def logged():
            assert self.process.poll() is None, self.log
            return text in self.log

        await eventually(logged, f"{text!r} in the log")

    async def next_polls(self, number=2):
        scrape = await self.until_ready()
        for _ in range(number):
            last = scrape.value("last_poll_timestamp_seconds")
            scrape = await self.until(lambda s, last=last: s.value("last_poll_timestamp_seconds") != last)
        return scrape


@contextlib.contextmanager
def daemon(folder, *arguments, env=None, command=COMMAND, subcommand="serve", port=None):
    """The real command, on a loopback port, with its output in a file."""
    with contextlib.closing(Ports()) as ports:
        own = ports.take()
        port, log_file = port or own, folder / f"exporter-{own}.log"
        full = [*command, subcommand, "--listen", f"127.0.0.1:{port}", *arguments]
        with running(log_file, *full, env=os.environ | (env or {}), cwd=folder) as process:
            yield Daemon(process, port, log_file)

"""An exporter with a state folder on a simulated fleet, which a test can kill and start again."""

import contextlib
import json
import random

from bench.fleet import Fleet
from bench.replies import START
from nats_balance.common.clock import Clock
from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import listening
from tests.support.exporter import configure
from tests.support.pages import Site
from tests.support.scrape import Scrape


class ProcessClock(Clock):
    """As after a reboot, its monotonic time has nothing to do with that of the process before."""

    def __init__(self, simulation):
        self._simulated = simulation.clock
        self._origin = random.Random(simulation.clock.seconds).uniform(-1000, 10**6)

    def now(self):
        return self._origin + self._simulated.seconds

    def wall(self):
        return START.timestamp() + self._simulated.seconds

    async def sleep(self, seconds):
        await self._simulated.sleep(seconds)


class Restartable(Site):
    def __init__(self, simulation, folder, **settings):
        super().__init__(simulation, None)
        self.folder, self.settings = folder, settings
        self.file = folder / "state.sqlite"

    @classmethod
    async def on(cls, simulation, folder, **settings):
        exporter = cls(simulation, folder, **settings)
        simulation.stack.push_async_callback(exporter.stop)
        await exporter.start()
        return exporter

    async def start(self, **changes):
        defaults = {"targets": list(self.simulation.urls.values()), "listen": "127.0.0.1:0"}
        config = configure(state_dir=self.folder, **defaults | self.settings | changes)
        self.loop = PollLoop(config, lambda: config, ProcessClock(self.simulation))
        self.stack = contextlib.AsyncExitStack()
        self.stack.push_async_callback(self.loop.close)
        self.url = await self.stack.enter_async_context(listening(self.loop))
        await self.poll()

    async def stop(self):
        await self.stack.aclose()

    async def restart(self, away=0, **changes):
        await self.stop()
        self.simulation.tick(away)
        await self.start(**changes)

    async def poll(self, times=1):
        for _ in range(times):
            await super().poll()
            await self.loop.until_saved()
        return self.scrape

    @property
    def scrape(self):
        return Scrape(self.loop.publication.metrics.decode())

    @property
    def report(self):
        return json.loads(self.loop.publication.report_json)

    def check(self, name):
        return next(check for check in self.report["checks"] if check["id"] == name)

    def messages(self, check):
        return " ".join(finding["message"] for finding in self.check(check)["findings"])

    def set_aside(self, reason):
        return list(self.folder.glob(f"state-{reason}-*.sqlite"))


def small_fleet(size=5):
    fleet = Fleet.of(size, zones="abcde")
    fleet.add_stream("S", [0, 1, 2], size=45_000).add_consumer("alone", members=["nats-2"])
    fleet.add_stream("SINGLE", [2], size=7_000)
    return fleet

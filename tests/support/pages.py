"""The exporter's pages, in this process."""

import contextlib
import json

import aiohttp
from yarl import URL

from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import listening
from nats_balance.web.page import render, status_values
from tests.support.exporter import configure


def status_page(publication):
    return render("status.html", publication, "./", 0, status_values(publication))


class Site:
    """It polls when the test says so."""

    def __init__(self, simulation, loop):
        self.simulation, self.loop, self.url = simulation, loop, None
        self.stack = contextlib.AsyncExitStack()

    @classmethod
    async def of(cls, simulation, saved=None, **settings):
        config = configure(targets=list(simulation.urls.values()), listen="127.0.0.1:0", **settings)
        site = cls(simulation, PollLoop(config, lambda: config, simulation.clock, saved))
        await simulation.stack.enter_async_context(site.stack)
        simulation.stack.push_async_callback(site.loop.monitor.close)
        site.url = await site.stack.enter_async_context(listening(site.loop))
        await site.poll()
        return site

    async def poll(self, times=1):
        for _ in range(times):
            self.simulation.tick()
            await self.loop.poll()
        assert not self.loop.monitor.stats.failed_parts

    async def get(self, path):
        async with aiohttp.request("GET", URL(self.url + path, encoded=True)) as response:
            return response.status, await response.text()

    async def json(self, path):
        status, text = await self.get(path)
        assert status == 200, text
        return json.loads(text)

    async def events(self, kind):
        return (await self.json(f"/api/events?type={kind}"))["events"]

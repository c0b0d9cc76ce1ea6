"""How soon servers that hang read as down, and whether the exporter stays alive meanwhile."""

import asyncio
import time

from aiohttp import web

from bench.fleet import Fleet
from bench.replies import answer
from bench.serving import indented, monitoring_ports
from nats_balance.common.clock import Clock
from nats_balance.config.loader import ConfigInputs
from nats_balance.daemon.loop import PollLoop


async def with_all_but_one_hanging(size: int) -> dict[str, float]:
    """They begin to hang at the worst moment, just after a poll. The last in the list stays well."""
    fleet, hanging = Fleet.of(size), set[str]()

    async def handle(name: str, request: web.Request) -> web.Response:
        if name in hanging:
            await asyncio.Event().wait()
        return web.Response(body=indented(answer(fleet, name, request.match_info["page"], request.query)))

    async with monitoring_ports(fleet.servers, handle) as urls:
        settings = {"NATS_BALANCE_TARGETS": ",".join(urls.values()), "NATS_BALANCE_LOG_LEVEL": "error"}
        config = ConfigInputs(None, settings).load()
        loop = PollLoop(config, lambda: config, Clock())
        await loop.poll()
        hanging.update(list(urls)[:-1])
        began = time.monotonic()
        await loop.poll()
        first = time.monotonic() - began
        up = sum(row.state == "ready" for row in loop.publication.report.servers)
        await loop.poll()
        assert (up, loop.alive) == (1, True)
        figures = {"down_after": config.interval + first, "next_poll": time.monotonic() - began - first}
        await loop.monitor.close()
    return figures

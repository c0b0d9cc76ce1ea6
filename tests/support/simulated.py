"""A simulated fleet behind real HTTP ports, for speed, scale and bad input."""

import contextlib
import random
from collections import Counter

from aiohttp import web

from bench.fleet import Fleet
from bench.replies import answer
from bench.serving import indented, monitoring_ports
from nats_balance.reader.reader import Reader
from nats_balance.transport.connector import Connector
from tests.support.clock import SimulatedClock
from tests.support.exporter import Watcher, configure


class Simulation:
    def __init__(self, fleet):
        self.fleet = fleet
        self.clock = SimulatedClock()
        self.misbehave = {}
        """By server: an async function of the request and the right reply, which returns a response."""
        self.edit = {}
        """By server: a function of the page and the reply, which changes the reply in place."""
        self.requests = Counter()
        self.queries = []
        """Of each request for /jsz."""
        self.urls = {}
        self.stack = contextlib.AsyncExitStack()

    async def start(self):
        self.urls = await self.stack.enter_async_context(monitoring_ports(self.fleet.servers, self._handle))
        return self

    def watch(self, servers=None, **settings):
        """Each of its polls is 15 simulated seconds after the last."""
        watcher = Watcher(
            [self.urls[name] for name in servers or self.urls],
            clock=self.clock,
            before_poll=self.tick,
            **settings,
        )
        self.stack.push_async_callback(watcher.monitor.close)
        return watcher

    def tick(self, seconds=15):
        self.clock.seconds += seconds
        self.fleet.advance(seconds)

    def restart(self, name):
        self.fleet.servers[name].starts += 1
        self.fleet.servers[name].uptime = 0

    async def snapshot(self, **settings):
        async with self.reader(**settings) as reader:
            return (await reader.read()).snapshot

    def reader(self, **settings):
        return Reader(configure(targets=list(self.urls.values()), **settings), self.clock, Connector())

    async def _handle(self, name, request):
        page = request.match_info["page"]
        self.requests[name, page] += 1
        if page == "jsz":
            self.queries.append(dict(request.query))
        if self.fleet.servers[name].dead:
            raise web.HTTPServiceUnavailable
        reply = answer(self.fleet, name, page, request.query)
        if name in self.edit:
            self.edit[name](page, reply)
        if name in self.misbehave:
            return await self.misbehave[name](request, indented(reply))
        return web.Response(body=indented(reply))


async def refuse(_request, _reply):
    """For `misbehave`: the server runs, but we cannot read it."""
    raise web.HTTPBadGateway


def views_in(reply):
    """The `cluster` block of every stream and consumer in a /jsz reply."""
    streams = [
        stream for account in reply.get("account_details", []) for stream in account.get("stream_detail", [])
    ]
    return [asset["cluster"] for stream in streams for asset in (stream, *stream.get("consumer_detail", []))]


def piled_up(streams=12, size=3, consumers=0, seed=0):
    chance, fleet = random.Random(seed), Fleet.of(size)
    for number in range(streams):
        stream = fleet.add_stream(f"S{number}", sorted(chance.sample(range(size), 3)))
        for consumer in range(chance.randint(0, consumers)):
            stream.add_consumer(f"c{consumer}")
    return fleet


def editing(page, change):
    return lambda asked, reply: asked == page and change(reply)


def with_backlog(account="APP", **fields):
    return editing("raftz", lambda reply: [node.update(fields) for node in reply.get(account, {}).values()])

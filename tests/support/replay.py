"""Serves recorded replies."""

import contextlib

from aiohttp import web

from bench.serving import indented, monitoring_ports
from tests.support.exporter import Watcher


@contextlib.asynccontextmanager
async def replaying(replies, layout=indented):
    """Gives a watcher on them. `replies` is by server and request, and may change between polls."""

    async def handle(server, request):
        page, query = request.match_info["page"], request.query
        name = f"raftz {query['acc']}" if page == "raftz" else "jsz config" if "config" in query else page
        reply = replies[server].get(name)
        return web.Response(status=404) if reply is None else web.Response(body=layout(reply))

    async with monitoring_ports(replies, handle) as urls:
        watcher = Watcher(urls.values())
        try:
            yield watcher
        finally:
            await watcher.monitor.close()

"""Serves replies on loopback, one port a server."""

import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

import msgspec
from aiohttp import web

Handler = Callable[[str, web.Request], Awaitable[web.StreamResponse]]
"""Given the server's name and the request."""


def indented(reply: object) -> bytes:
    """As the monitoring port lays it out."""
    return msgspec.json.format(msgspec.json.encode(reply), indent=2)


@contextlib.asynccontextmanager
async def monitoring_ports(names: Iterable[str], handler: Handler) -> AsyncIterator[dict[str, str]]:
    """Gives each server's URL."""
    sockets = {name: socket.create_server(("127.0.0.1", 0)) for name in names}
    by_port = {listener.getsockname()[1]: name for name, listener in sockets.items()}

    async def dispatch(request: web.Request) -> web.StreamResponse:
        return await handler(by_port[request.url.port], request)

    app = web.Application()
    app.router.add_get("/{page}", dispatch)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        for listener in sockets.values():
            await web.SockSite(runner, listener).start()
        yield {name: f"http://127.0.0.1:{port}" for port, name in by_port.items()}
    finally:
        await runner.cleanup()

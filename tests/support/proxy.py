"""A stand-in for a reverse proxy."""

from aiohttp import web


async def start_proxy(lab, handler, tls=None, prefix=""):
    """Gives its address. The path below `prefix` is `request.match_info["rest"]`."""
    app = web.Application()
    app.router.add_get(prefix + "/{rest:.*}", handler)
    runner, port = web.AppRunner(app), lab.ports.take()
    await runner.setup()
    lab.stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    return f"127.0.0.1:{port}"

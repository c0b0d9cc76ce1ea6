"""The routes."""

import time
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Handler

from nats_balance.metrics.exposition import CONTENT_TYPE
from nats_balance.web.guard import Guard
from nats_balance.web.page import CONTENT_SECURITY_POLICY, runbook_pages, with_age
from nats_balance.web.publication import Publication

_PROBES = ("/healthz", "/readyz")


class State(Protocol):
    @property
    def publication(self) -> Publication: ...

    @property
    def alive(self) -> bool: ...

    @property
    def ready(self) -> bool: ...


def _html(text: str) -> web.Response:
    return web.Response(
        text=text, content_type="text/html", headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY}
    )


def make_app(state: State, guard: Guard) -> web.Application:
    @web.middleware
    async def protect(request: web.Request, handler: Handler) -> web.StreamResponse:
        # The probes tell nothing about NATS, and a kubelet has no password.
        if request.path not in _PROBES:
            if not guard.allows_certificate(request):
                raise web.HTTPForbidden
            if not await guard.allows_user(request):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="nats-balance"'})
        response = await handler(request)
        response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
        response.headers.update(guard.config.http_server_config.headers)
        return response

    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE, "Vary": "Accept-Encoding"}
        if "gzip" in request.headers.get("Accept-Encoding", "").replace(" ", "").split(","):
            return web.Response(
                body=state.publication.metrics_gzip, headers=headers | {"Content-Encoding": "gzip"}
            )
        return web.Response(body=state.publication.metrics, headers=headers)

    async def report(_: web.Request) -> web.Response:
        return web.Response(body=state.publication.report_json, content_type="application/json")

    async def healthz(_: web.Request) -> web.Response:
        return (
            web.Response(text="ok\n")
            if state.alive
            else web.Response(text="the poll loop is stuck\n", status=503)
        )

    async def readyz(_: web.Request) -> web.Response:
        return (
            web.Response(text="ok\n")
            if state.ready
            else web.Response(text="the first poll has not ended\n", status=503)
        )

    async def page(_: web.Request) -> web.Response:
        publication = state.publication
        return _html(with_age(publication.page, time.monotonic() - publication.polled_at))

    async def runbook(request: web.Request) -> web.Response:
        found = runbook_pages().get(request.match_info["name"].removesuffix(".md"))
        return _html(found) if found else web.Response(text="no such runbook\n", status=404)

    app = web.Application(middlewares=[protect])
    routes = {
        "/metrics": metrics,
        "/api/report": report,
        "/healthz": healthz,
        "/readyz": readyz,
        "/": page,
        "/runbooks/{name}": runbook,
    }
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    return app

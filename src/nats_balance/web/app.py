"""The routes."""

from typing import Protocol

from aiohttp import web
from prometheus_client.exposition import gzip_accepted

from nats_balance.common.clock import Clock
from nats_balance.metrics.exposition import CONTENT_TYPE
from nats_balance.web.page import runbook_pages
from nats_balance.web.page_handlers import PageHandlers, Shown, html
from nats_balance.web.security import PortSecurity


class State(Shown, Protocol):
    @property
    def alive(self) -> bool: ...

    @property
    def ready(self) -> bool: ...

    def note_failure(self, part: str, error: Exception) -> None: ...


def make_app(state: State, security: PortSecurity, clock: Clock) -> web.Application:
    pages = PageHandlers(state, clock)

    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE, "Vary": "Accept-Encoding"}
        if gzip_accepted(request.headers.get("Accept-Encoding", "")):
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

    async def runbook(request: web.Request) -> web.StreamResponse:
        found = runbook_pages().get(request.match_info.get("name", "").removesuffix(".md"))
        return html(found) if found else await pages.not_found(request)

    async def to_runbooks(_: web.Request) -> web.Response:
        raise web.HTTPFound("runbooks/")

    app = web.Application(middlewares=[security.middleware(state.note_failure)])
    routes = {
        "/metrics": metrics,
        "/api/report": report,
        "/healthz": healthz,
        "/readyz": readyz,
        "/runbooks/": runbook,
        "/runbooks": to_runbooks,
        "/runbooks/{name}": runbook,
        **pages.routes(),
        "/{path:.+}": pages.not_found,
    }
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    return app

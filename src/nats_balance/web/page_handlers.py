"""Answers the visitors of the pages and their JSON, without holding up a scrape."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.clock import Clock
from nats_balance.report.build_details import one_page
from nats_balance.report.timeline import TimelineView
from nats_balance.web.page import CONTENT_SECURITY_POLICY, render, status_values
from nats_balance.web.publication import Publication
from nats_balance.web.views import RATES, VIEWS, BadQueryError, View, Visit


class Shown(Protocol):
    def timeline(self) -> TimelineView: ...

    @property
    def publication(self) -> Publication: ...


def html(text: str, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY}
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)


class PageHandlers:
    def __init__(self, shown: Shown, clock: Clock) -> None:
        self._shown, self._clock = shown, clock
        # One at a time, but a disk that hangs must not hold up the status page.
        self._locks = {reads_disk: asyncio.Lock() for reads_disk in (False, True)}

    def routes(self) -> dict[str, Handler]:
        routes = {"/": self._handler(self._status_page)}
        routes["/api/rates"] = self._handler(partial(_json, RATES))
        for view in VIEWS:
            # The default pattern refuses braces, which a name may hold.
            route = view.route.replace("}", ":[^/]+}")
            routes[route] = self._handler(partial(self._page, view), view.reads_disk)
            routes[f"/api{route}"] = self._handler(partial(_json, view), view.reads_disk)
        return routes

    async def not_found(self, request: web.Request) -> web.StreamResponse:
        """For every path that has no route."""
        path = request.rel_url.raw_path
        if path.endswith("/") and (name := path.rstrip("/").rpartition("/")[2]):
            # Relative, so that it works behind a path prefix.
            steps_up = "../" * (len(path) - len(path.rstrip("/")))
            query = request.rel_url.raw_query_string
            raise web.HTTPFound(URL(f"{steps_up}{name}{'?' * bool(query)}{query}", encoded=True))
        if path.startswith("/api/"):
            return web.json_response({"error": "there is no such route"}, status=404)
        return await self._handler(self._no_such_page)(request)

    def _no_such_page(self, visit: Visit, root: str) -> web.Response:
        cause = "there is no page at this address. Use the links or the search above"
        return self._render("refusal.html", visit, root, {"cause": cause}, 404)

    def _handler(self, respond: Callable[[Visit, str], web.Response], reads_disk: bool = False) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
            async with self._locks[reads_disk]:
                time = datetime.fromtimestamp(self._clock.wall(), UTC)
                query = dict(request.query)
                if "type" in query:
                    query["type"] = ",".join(request.query.getall("type"))
                visit = Visit(
                    self._shown.publication, self._shown.timeline(), time, dict(request.match_info), query
                )
                return await asyncio.to_thread(respond, visit, root)

        return handle

    def _status_page(self, visit: Visit, root: str) -> web.Response:
        return self._render("status.html", visit, root, status_values(visit.publication))

    def _page(self, view: View, visit: Visit, root: str) -> web.Response:
        try:
            answer = view.answer(visit)
            rows, paged = (
                one_page(view.long_list(answer, visit), visit.page) if view.long_list else ((), answer)
            )
        except (UnanswerableError, BadQueryError) as error:
            return self._render("refusal.html", visit, root, {"cause": str(error)}, _status_of(error))
        return self._render(view.template, visit, root, {"answer": answer, "rows": rows, "paged": paged})

    def _render(
        self, template: str, visit: Visit, root: str, values: dict[str, object], status: int = 200
    ) -> web.Response:
        age = self._clock.now() - visit.publication.polled_at
        return html(render(template, visit.publication, root, age, {"query": visit.query, **values}), status)


def _json(view: View, visit: Visit, _root: str) -> web.Response:
    try:
        answer, status = view.answer(visit), 200
    except (UnanswerableError, BadQueryError) as error:
        answer, status = {"error": str(error)}, _status_of(error)
    return web.Response(body=msgspec.json.encode(answer), status=status, content_type="application/json")


def _status_of(error: Exception) -> int:
    return 400 if isinstance(error, BadQueryError) else 404

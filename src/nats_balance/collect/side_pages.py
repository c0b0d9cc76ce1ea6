"""One server's optional pages. They are read on a slow cycle, and sooner when there is a reason."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from nats_balance.collect.schedule import PageSchedule
from nats_balance.config.schema import Config, Filters
from nats_balance.model.evidence import META_GROUP
from nats_balance.model.snapshot import Asset, Route, Unread
from nats_balance.reconcile.server_view import Health, ServerView
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import NoSuchPageError, ReadError, within

_REFUSALS = ("auth", "permission", "http_status")
_ASSET_IN_TEXT = re.compile(r"JetStream (stream|consumer) '(.+?) > (.+?)(?: > (.+))?'")


@dataclass(frozen=True)
class _SidePage:
    page: pages.Page[Any]
    applies: Callable[[ServerView], bool]
    keep: Callable[[Any, ServerView], None]
    """Takes what we need from the reply."""


class SidePages:
    """From a server's start to its stop."""

    def __init__(self, config: Config, schedule: PageSchedule) -> None:
        self._config, self._schedule = config, schedule
        self._health: Health | None = None
        self._routes: frozenset[str] | None = None
        self._route_states: tuple[Route, ...] | None = None
        self._gateways: frozenset[str] | None = None
        self._observer = False
        self._connected_servers: int | None = None
        self._unread: dict[str, Unread] = {}
        self._all = (
            _SidePage(pages.HEALTH, lambda _: True, self._keep_health),
            _SidePage(pages.ROUTES, lambda view: view.has_route_port, self._keep_routes),
            _SidePage(pages.GATEWAYS, lambda view: view.has_gateway, self._keep_gateways),
            _SidePage(pages.META_NODE, lambda view: view.meta is not None, self._keep_observer),
        )

    def make_due(self) -> None:
        for page in (pages.HEALTH, pages.ROUTES, pages.GATEWAYS):
            self._schedule.make_due(page)

    async def add_to(self, view: ServerView, endpoint: Endpoint) -> ReadError | None:
        """Returns a failure that is worth reporting, which a refusal is not."""
        if view.server.connected_servers != self._connected_servers:
            self._connected_servers = view.server.connected_servers
            self._schedule.make_due(pages.ROUTES)
        failure = None
        for side in self._all:
            if side.applies(view) and self._schedule.is_due(side.page):
                failure = await self._read(side, view, endpoint) or failure
        view.health, view.routes, view.gateways = self._health, self._routes, self._gateways
        view.server = replace(
            view.server, observer=self._observer, unread=dict(self._unread), routes=self._route_states
        )
        return failure

    async def _read(self, side: _SidePage, view: ServerView, endpoint: Endpoint) -> ReadError | None:
        page = side.page
        request = page.of_account(view.system_account or "$SYS") if page is pages.META_NODE else page
        try:
            reply = await within(self._config.timeout, read_page(endpoint, request))
        except ReadError as error:
            self._unread[page.name] = why_unread(error, page)
            refused = self._unread[page.name].refused
            side.keep(None, view)
            if refused or error.is_costly:
                self._schedule.pause(page)
            # The reading of terms reports on /raftz.
            if refused or page is pages.META_NODE:
                return None
            return ReadError(error.reason, f"no /{page.name}: {error}")
        self._unread.pop(page.name, None)
        self._schedule.note_read(page)
        side.keep(reply, view)
        return None

    def _keep_health(self, reply: wire.Healthz | None, view: ServerView) -> None:
        if reply is None:
            self._health = None
            return
        errors = reply.errors or _errors_in_text(reply)
        if stopped_early := next(
            (error.error or "it is not healthy" for error in errors if not error.account), ""
        ):
            before = self._health or Health(ever_complete=False)
            self._health = Health(before.errors, stopped_early, before.ever_complete)
        else:
            self._health = Health(_by_asset(errors, view, self._config.filters))
        if errors or view.server.just_started:
            self._schedule.make_due(pages.HEALTH)

    def _keep_routes(self, reply: wire.Routez | None, _: ServerView) -> None:
        self._routes = self._route_states = None
        if reply:
            routes = reply.routes or []
            self._route_states = _by_peer(routes)
            self._routes = frozenset(key for route in routes for key in (route.remote_id, route.remote_name))

    def _keep_gateways(self, reply: wire.Gatewayz | None, _: ServerView) -> None:
        self._gateways = None
        if reply:
            gateways = reply.outbound_gateways or {}
            self._gateways = frozenset(name for name, gateway in gateways.items() if gateway.connection)

    def _keep_observer(self, reply: wire.Raftz | None, _: ServerView) -> None:
        for nodes in (reply or {}).values():
            if META_GROUP in nodes:
                self._observer = nodes[META_GROUP].observer
                # Every server starts as one, until it has replayed its log.
                if self._observer:
                    self._schedule.make_due(pages.META_NODE)


def _by_peer(connections: list[wire.Connection]) -> tuple[Route, ...]:
    """From 2.10, two servers have several connections."""
    by_peer = defaultdict(list)
    for connection in connections:
        by_peer[connection.remote_name or connection.ip].append(connection)
    routes = []
    for peer, own in sorted(by_peer.items()):
        rtts = [rtt for connection in own if (rtt := wire.seconds_in(connection.rtt)) is not None]
        routes.append(Route(peer, max(rtts, default=None), max(0, *(each.pending_size for each in own))))
    return tuple(routes)


def why_unread(error: ReadError, page: pages.Page[Any]) -> Unread:
    if not isinstance(error, NoSuchPageError) and error.reason not in _REFUSALS:
        return Unread(str(error), refused=False)
    if error.reason == "permission":
        return Unread(str(error), refused=True)
    return Unread(
        f"the server, or a proxy in front of it, does not give /{page.name}; allow that page", refused=True
    )


def _errors_in_text(reply: wire.Healthz) -> list[wire.HealthError]:
    """Before 2.10 there are no details, only the first error as a sentence."""
    if reply.status == "ok":
        return []
    if named := _ASSET_IN_TEXT.match(reply.error[:1000]):
        return [wire.HealthError(named[1].upper(), named[2], named[3], named[4] or "", reply.error)]
    return [wire.HealthError(error=reply.error)]


def _by_asset(errors: list[wire.HealthError], view: ServerView, filters: Filters) -> dict[Asset, str]:
    found = {}
    for error in errors:
        # A standalone server also complains of the folders that deleted accounts have left.
        if (error.stream or view.clustered) and filters.admits(error.account, error.stream):
            asset = Asset(view.server.domain, error.account, error.stream, error.consumer)
            found[asset] = error.error.rpartition("' is not current: ")[2][:300]
    return found

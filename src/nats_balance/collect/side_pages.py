"""One server's optional pages. They are read on a slow cycle, and sooner when there is a reason."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from nats_balance.collect.configs import ConfigReader
from nats_balance.collect.healthz import HealthReader
from nats_balance.collect.schedule import PageSchedule
from nats_balance.collect.subscriptions import SubscriptionReader
from nats_balance.collect.unread import why_unread
from nats_balance.common.clock import Clock
from nats_balance.config.schema import Config
from nats_balance.model.evidence import META_GROUP
from nats_balance.model.snapshot import Route, Unread
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within


@dataclass(frozen=True)
class _SidePage:
    page: pages.Page[Any]
    applies: Callable[[ServerView], bool]
    keep: Callable[[Any, ServerView], None]
    """Takes what we need from the reply."""


class SidePages:
    """From a server's start to its stop."""

    def __init__(self, config: Config, clock: Clock, schedule: PageSchedule, configs: ConfigReader) -> None:
        self._config, self._schedule = config, schedule
        self._readers: dict[str, HealthReader | SubscriptionReader] = {
            pages.HEALTH.name: HealthReader(config, clock, schedule)
        }
        if config.checks.stream_not_listening.enabled:
            subscriptions = SubscriptionReader(config.timeout, clock, schedule, configs)
            self._readers[pages.SUBSCRIPTIONS.name] = subscriptions
        self._routes: frozenset[str] | None = None
        self._route_states: tuple[Route, ...] | None = None
        self._gateways: frozenset[str] | None = None
        self._observer = False
        self._connected_servers: int | None = None
        self._unread: dict[str, Unread] = {}
        self._all = (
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
        for reader in self._readers.values():
            failure = await reader.add_to(view, endpoint) or failure
        for side in self._all:
            if side.applies(view) and self._schedule.is_due(side.page):
                failure = await self._read(side, view, endpoint) or failure
        view.routes, view.gateways = self._routes, self._gateways
        view.server = replace(
            view.server,
            observer=self._observer,
            unread=self._unread | {page: own.unread for page, own in self._readers.items() if own.unread},
            routes=self._route_states,
            gateways=_gateway_states(view),
        )
        return failure

    async def _read(self, side: _SidePage, view: ServerView, endpoint: Endpoint) -> ReadError | None:
        page = side.page
        request = (
            page.of_account(view.system_account or pages.DEFAULT_SYSTEM_ACCOUNT)
            if page is pages.META_NODE
            else page
        )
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


def _gateway_states(view: ServerView) -> dict[str, bool] | None:
    if view.gateways is None:
        return None if view.has_gateway else {}
    others = (view.gateways | view.configured_gateways) - {view.server.cluster}
    return {cluster: cluster in view.gateways for cluster in sorted(others)}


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

"""Finds the hosts of a server's cluster and supercluster in its monitoring pages."""

import ipaddress
from collections.abc import Sequence

from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint, read_page


class Discovery:
    """Remembers what it found, so that polling goes on when the configured server is down."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._confirmed: set[str] = set()
        self.recalled: list[str] = []
        """From before a restart, until any server has named its peers. They may be another's by now."""

    @property
    def hosts(self) -> list[str]:
        return sorted(self._confirmed or self._known or self.recalled)

    def recall(self, hosts: Sequence[str]) -> None:
        self.recalled = list(filter(_is_address, hosts))

    def next_round(self) -> list[str]:
        # In a total outage nothing is confirmed, and the last list is the best guess.
        self._known, self._confirmed = self._confirmed or self._known, set()
        return sorted(self._known)

    async def ask(self, host: str, endpoint: Endpoint) -> list[str]:
        routes = (await read_page(endpoint, pages.ROUTES)).routes or []
        gateways = (await read_page(endpoint, pages.GATEWAYS)).outbound_gateways or {}
        hosts = {route.ip for route in routes}
        if len(hosts) < len({route.remote_id for route in routes}) or any(_is_loopback(ip) for ip in hosts):
            # Routes that come through NAT, a sidecar or loopback do not show where a peer listens.
            advertised = (await read_page(endpoint, pages.IDENTITY)).connect_urls or []
            hosts = {ip for ip in hosts if not _is_loopback(ip)} | {
                url.rpartition(":")[0].strip("[]") for url in advertised
            }
        hosts |= {gateway.connection.ip for gateway in gateways.values() if gateway.connection}
        hosts = set(filter(_is_address, hosts))
        self._confirmed |= hosts | {host}
        self.recalled = []
        return sorted(hosts)


def _is_address(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    return _is_address(host) and ipaddress.ip_address(host).is_loopback

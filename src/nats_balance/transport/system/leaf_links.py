"""Keeps our requests from cutting a leaf link, which closes on any message above its max_payload."""

from collections.abc import Mapping
from typing import Any

from nats_balance.common.text import size
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.pages import Page

# Zipped bytes, with room to spare over what real replies take.
_HEADER, _ACCOUNT, _ASSET, _RAFT_GROUP, _STREAM_CONFIG = 1000, 60, 60, 60, 120
_HEADROOM = 1.2


def island(varz: wire.Varz) -> tuple[str, str]:
    """The same for all servers that routes and gateways connect."""
    if varz.gateway.name:
        return "gateways", varz.jetstream.config.domain
    return ("cluster", varz.cluster.name) if varz.cluster.cluster_port else ("server", varz.server_id)


class LeafLinks:
    def __init__(self) -> None:
        self._limits: dict[str, int] = {}
        """By the id of each server behind a link."""
        self._corrections: dict[str, dict[frozenset[str], float]] = {}
        """By server id and kind of request: how much larger than estimated its replies may have been."""

    def survey(self, servers: Mapping[str, wire.Varz], connected_to: str | None) -> None:
        """Where we do not know which server we are connected to, any of them may be behind a link."""
        if len({island(varz) for varz in servers.values()}) < 2:
            self._limits = {}
            return
        home = island(servers[connected_to]) if connected_to and connected_to in servers else None
        limit = min((varz.max_payload for varz in servers.values() if varz.max_payload), default=2**20)
        self._limits = {server_id: limit for server_id, varz in servers.items() if island(varz) != home}
        self._corrections = {key: value for key, value in self._corrections.items() if key in self._limits}

    def is_behind_one(self, server_id: str) -> bool:
        return server_id in self._limits

    def estimate(self, server_id: str, page: Page[Any], totals: wire.Jsz) -> int:
        """The reply's size. Raises ReadError if it might not fit."""
        estimate = _HEADER + _ACCOUNT * totals.accounts
        if "consumers" in page.query:
            estimate += _ASSET * (totals.streams + totals.consumers) + _RAFT_GROUP * totals.ha_assets
        else:
            estimate += (_ASSET + _RAFT_GROUP) * totals.streams
        if "config" in page.query:
            estimate += _STREAM_CONFIG * totals.streams
        expected, limit = estimate * self._correction(server_id, page), self._limits[server_id]
        if expected > limit:
            raise ReadError(
                "too_large",
                f"it is behind a leaf link, and its reply of about {size(expected)} would cut that link at "
                f"max_payload ({size(limit)}); add its monitoring port or a nats:// URL on its side as a "
                "target, or raise max_payload on both sides",
            )
        return estimate

    def note_reply(self, server_id: str, page: Page[Any], estimate: int, received: int | None) -> None:
        """A reply that never came may have cut the link, so the next estimate is twice as large."""
        before = self._correction(server_id, page)
        self._corrections.setdefault(server_id, {})[frozenset(page.query)] = (
            2 * before if received is None else max(1, _HEADROOM * received / estimate)
        )

    def _correction(self, server_id: str, page: Page[Any]) -> float:
        """A new kind of request starts from the worst that the others have shown."""
        by_kind = self._corrections.get(server_id, {})
        return by_kind.get(frozenset(page.query), max(by_kind.values(), default=1))

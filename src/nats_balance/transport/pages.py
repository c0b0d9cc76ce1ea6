"""Everything that we ask a server, one record each. HTTP and the system account share them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

from nats_balance.transport import wire
from nats_balance.transport.cutting import BETWEEN_NODES, BETWEEN_STREAMS, SplitPoint

T = TypeVar("T")
DEFAULT_SYSTEM_ACCOUNT = "$SYS"
"""That of a server which names none."""


@dataclass(frozen=True, eq=False)
class Page(Generic[T]):
    name: str
    layout: type[T]
    query: Mapping[str, str | int | bool] = field(default_factory=dict)
    """Options, under their HTTP names."""
    every: float = 0
    """Seconds between two readings; 0 for every poll."""
    optional: bool = False
    """A server may lack it or refuse it, which costs nothing else."""
    grows: bool = False
    """Its size grows with the number of streams."""
    split_point: SplitPoint[T] | None = None
    """Where a large reply is cut, to be decoded in parts."""
    statuses: tuple[int, ...] = (200,)
    """The HTTP statuses that come with a proper reply."""
    timed: bool = False
    """We measure how long it takes, so on our side it waits for no other reply."""
    detour: bool = False
    """Where one server relays our requests, ask through others, because that one may be the fault."""

    @property
    def lists_streams(self) -> bool:
        return "streams" in self.query

    def of_account(self, account: str) -> Self:
        return self.narrowed(acc=account)

    def narrowed(self, **options: str | int) -> Self:
        return replace(self, query={**self.query, **options})

    def by_detour(self) -> Self:
        return replace(self, detour=True)


# One request for all accounts: paging skips and repeats accounts on older servers.
_ALL_STREAMS = {"accounts": True, "streams": True, "limit": 10**7}

IDENTITY = Page("varz", wire.Varz)
TOTALS = Page("jsz", wire.Jsz)
STREAMS = Page("jsz", wire.Jsz, _ALL_STREAMS, grows=True, split_point=BETWEEN_STREAMS)
GROUPS = replace(STREAMS, query={**STREAMS.query, "consumers": True})
STREAM_CONFIGS = replace(STREAMS, query={**STREAMS.query, "config": True}, every=300)
CONSUMER_CONFIGS = replace(GROUPS, query={**GROUPS.query, "config": True}, every=60)
TERMS = Page("raftz", wire.Raftz, optional=True, grows=True, split_point=BETWEEN_NODES)
META_NODE = Page("raftz", wire.Raftz, every=300, optional=True)
HEALTH = Page(
    "healthz", wire.Healthz, {"details": True}, every=60, optional=True, grows=True, statuses=(200, 500, 503)
)
ASSET_HEALTH = replace(HEALTH, statuses=(*HEALTH.statuses, 404))
ROUTES = Page("routez", wire.Routez, every=60, optional=True)
GATEWAYS = Page("gatewayz", wire.Gatewayz, every=60, optional=True)
ACCOUNT_CLAIMS = Page("accountz", wire.Accountz, optional=True)
SUBSCRIPTIONS = Page("subsz", wire.Subsz, {"subs": True, "limit": 1000}, optional=True)
CLOSED_CONNECTIONS = Page("connz", wire.Connz, {"state": "closed", "sort": "stop"}, optional=True)
PULSE = Page("varz", wire.Pulse, timed=True)
META_PEERS = Page("raftz", dict[str, dict[str, wire.RaftPeers]], optional=True, timed=True)

"""Collects the servers' leader-elected advisories between polls."""

from collections import OrderedDict

from msgspec import Struct

from nats_balance.model.evidence import Advisory
from nats_balance.model.snapshot import Asset
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError

SUBJECTS = (
    "$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.*",
    "$JS.EVENT.ADVISORY.CONSUMER.LEADER_ELECTED.*.*",
    "$JS.EVENT.ADVISORY.DOMAIN.LEADER_ELECTED",
)
_MOST_WAITING = 500_000
_IDS_REMEMBERED = 20_000


class _Payload(Struct):
    id: str
    timestamp: wire.Moment
    leader: str
    domain: str = ""
    account: str = ""
    stream: str = ""
    consumer: str = ""


class AdvisoryInbox:
    """Shared by all connections, so that an advisory heard twice counts once."""

    def __init__(self) -> None:
        self._waiting: list[Advisory] = []
        self._ids: OrderedDict[str, None] = OrderedDict()
        self._gap = False

    def receive(self, data: bytes, now: float) -> None:
        """Raises ReadError for one that it cannot keep."""
        try:
            payload = wire.decode(data, _Payload, "an advisory")
        except ReadError:
            self.note_gap()
            raise
        if payload.id in self._ids:
            return
        self._ids[payload.id] = None
        if len(self._ids) > _IDS_REMEMBERED:
            self._ids.popitem(last=False)
        if len(self._waiting) >= _MOST_WAITING:
            self.note_gap()
            raise ReadError(
                "too_large", "too many advisories between two polls; the rest are counted from terms"
            )
        asset = Asset(
            payload.domain, payload.account if payload.stream else "", payload.stream, payload.consumer
        )
        self._waiting.append(Advisory(asset, payload.leader, payload.timestamp, now))

    def note_gap(self) -> None:
        self._gap = True

    def take(self) -> tuple[Advisory, ...]:
        taken, self._waiting = self._waiting, []
        return tuple(taken)

    def take_gap(self) -> bool:
        gap, self._gap = self._gap, False
        return gap

    def waiting_for(self) -> frozenset[Asset]:
        return frozenset(advisory.asset for advisory in self._waiting)

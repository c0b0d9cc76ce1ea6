"""How many of a stream's consumers share its leader's server."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from nats_balance.analysis.cohorts import Cohort
from nats_balance.config.checks import LeaderColocation
from nats_balance.config.schema import matches_stream
from nats_balance.model.snapshot import Asset

_stream_of = attrgetter("asset.account", "asset.stream")


class Colocation(Struct, frozen=True, gc=False):
    stream: Asset
    leader: str
    shared: int
    consumers: int

    @property
    def ratio(self) -> float:
        return self.shared / self.consumers


def is_judged(stream: Asset, consumers: int, settings: LeaderColocation) -> bool:
    enough = consumers >= min(settings.info_consumers, settings.warning_consumers)
    return enough and not (settings.exempt and matches_stream(settings.exempt, stream.account, stream.stream))


def colocations(
    streams: Sequence[Cohort], consumers: Sequence[Cohort], settings: LeaderColocation
) -> list[Colocation]:
    """Of every stream that is judged, worst first."""
    totals: Counter[tuple[str, str]] = Counter()
    by_leader: dict[str | None, Counter[tuple[str, str]]] = {}
    for cohort in consumers:
        parents = list(map(_stream_of, cohort.groups))
        totals.update(parents)
        by_leader.setdefault(cohort.leader, Counter()).update(parents)
    found = []
    for cohort in streams:
        led = by_leader.get(cohort.leader, Counter())
        for group in cohort.groups:
            key = _stream_of(group)
            if cohort.leader and is_judged(group.asset, total := totals.get(key, 0), settings):
                found.append(Colocation(group.asset, cohort.leader, led.get(key, 0), total))
    return sorted(found, key=lambda item: (-item.ratio, -item.consumers, item.stream))


def most_shared(consumers: int, settings: LeaderColocation) -> int:
    """By the check's own comparison, which rounding could otherwise contradict."""
    most = min(consumers, int(settings.threshold * consumers) + 1)
    while most / consumers > settings.threshold:
        most -= 1
    return most

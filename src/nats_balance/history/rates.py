"""Message rates, from the counters of two polls and the clock of the server that leads each group."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts, absent_members
from nats_balance.model.snapshot import Asset, Group, Server, ServerName

_SUDDEN, _LEAP = 3, 10
"""A sample is held back if it is this many times the highest lately, and this many messages more."""
_STALE_AFTER = 3
"""Polls in a row without a sample, after which a rate is unknown."""
_LEAST_RATE = 0.001


@dataclass(frozen=True)
class Rates:
    """Messages a second that each stream stores, or consumer delivers. Unknown ones are absent."""

    latest: Mapping[Asset, float]
    smoothed: Mapping[Asset, float]
    measured: frozenset[ServerName]
    """The servers whose sums are known."""
    seconds: float
    """How long there have been rates."""


class _Meter(Struct, gc=False):
    group: Group
    process: str
    read_at: float
    latest: float = 0
    mean: float = 0
    weight: float = 0
    """How much of the window its samples fill, from 0 to 1."""
    peak: float | None = None
    peak_at: float = 0
    misses: int = 0


class RateTracker:
    def __init__(self) -> None:
        self._meters: dict[Asset, _Meter] = {}
        self._ready: set[ServerName] = set()
        self._since: float | None = None

    def update(self, domains: list[DomainFacts], window: float, now: float) -> Rates:
        earlier, meters = self._meters, dict[Asset, _Meter]()
        self._meters = meters
        latest: dict[Asset, float] = {}
        smoothed: dict[Asset, float] = {}
        holding, known = set(), set()
        for domain in domains:
            for cohort in domain.cohorts:
                leader = domain.members.get(cohort.leader or "") if cohort.sample.reported_by_leader else None
                before = len(latest)
                for group in cohort.groups:
                    asset = group.asset
                    meter = _advanced(earlier.get(asset), group, leader, window, now)
                    if meter is not None:
                        meters[asset] = meter
                        if meter.weight and meter.misses < _STALE_AFTER:
                            latest[asset], smoothed[asset] = meter.latest, meter.mean
                names = {ServerName(domain.name, name) for name in cohort.members}
                holding |= names
                if len(latest) > before:
                    known |= names
        meters.update(_out_of_sight(earlier, meters, domains))
        ready = {s.full_name for domain in domains for s in domain.members.values() if s.state == "ready"}
        measured = ready & (known | (self._ready - holding))
        self._ready = ready
        if self._since is None and measured:
            self._since = now
        return Rates(latest, smoothed, frozenset(measured), 0 if self._since is None else now - self._since)


def _out_of_sight(
    earlier: Mapping[Asset, _Meter], listed: Mapping[Asset, _Meter], domains: list[DomainFacts]
) -> dict[Asset, _Meter]:
    """Of groups that went with their leader's server. Starting anew would make it look idle on its return."""
    absent = absent_members(domains)
    kept = {}
    for asset, meter in earlier.items() if absent else ():
        if asset not in listed and (asset.domain, meter.group.leader) in absent:
            meter.misses += 1
            kept[asset] = meter
    return kept


def _advanced(
    meter: _Meter | None, group: Group, leader: Server | None, window: float, now: float
) -> _Meter | None:
    if leader is None or leader.read_at is None:
        if meter:
            meter.misses += 1
        return meter
    if meter is None or not meter.group.is_same_stream(group):
        return _Meter(group, leader.id, leader.read_at)
    before, seconds = meter.group, leader.read_at - meter.read_at
    is_comparable = meter.process == leader.id and seconds > 0
    meter.group, meter.process, meter.read_at = group, leader.id, leader.read_at
    meter.misses += 1
    messages = group.messages - before.messages if group.asset.consumer else group.last_seq - before.last_seq
    if is_comparable and messages >= 0:
        _add_sample(meter, messages, seconds, window, now)
    return meter


def _add_sample(meter: _Meter, messages: int, seconds: float, window: float, now: float) -> None:
    """A jump in a sequence looks like a burst of messages, so a burst counts only when it comes again."""
    # One zero for all idle groups, where a division would make a new one for each.
    rate, peak = messages / seconds if messages else 0.0, meter.peak
    if peak is None or rate >= peak or now - meter.peak_at > window:
        meter.peak, meter.peak_at = rate, now
    if messages and (peak is None or messages > _SUDDEN * peak * seconds + _LEAP):
        return
    # Half the window is the mean age of a sample, as in a plain average over all of it.
    share = -math.expm1(-2 * seconds / window)
    meter.weight += (1 - meter.weight) * share
    mean = meter.mean + (rate - meter.mean) * share / meter.weight
    meter.latest, meter.mean, meter.misses = rate, mean if mean >= _LEAST_RATE else 0, 0

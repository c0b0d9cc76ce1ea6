"""Message rates, from the counters of two polls and the clock of the server that leads each group."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import UNSET, Struct, UnsetType

from nats_balance.analysis.facts import DomainFacts, absent_members
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.model.snapshot import Asset, Group, Server, ServerName

_STALE_AFTER = 3
"""Polls in a row without a sample, after which a rate is unknown."""
_LEAST_RATE = 0.001
_SLOWEST_CLOCK = 0.9
"""Against ours. A server's clock that has advanced less than this was set back."""
_WRITES_IN_A_WINDOW = 5


class NoSample(Condition, frozen=True):
    asset: Asset


@dataclass(frozen=True)
class Rates:
    """Messages a second that each stream stores, or consumer delivers. Unknown ones are absent."""

    latest: Mapping[Asset, float]
    smoothed: Mapping[Asset, float]
    measured: frozenset[ServerName]
    """The servers whose sums are known."""
    seconds: float
    """How long there have been rates."""
    delivered: Mapping[ServerName, float]
    """The sum of `latest` over the consumers that each server leads."""


class RememberedRates(Struct):
    at: float
    seconds: float
    """How long there had been rates."""
    smoothed: dict[Asset, float]
    """Idle groups are left out."""


class _Meter(Struct, gc=False):
    group: Group
    process: str
    read_at: float
    """On its leader's clock."""
    polled_at: float
    """On ours: the end of that poll."""
    latest: float | None = None
    mean: float = 0
    weight: float = 0
    """How much of the window its samples fill, from 0 to 1."""

    def advance(
        self, group: Group, process: str, read_at: float, window: float, began: float, now: float
    ) -> bool:
        """Take the growth since the last reading as a sample. Returns False where there is none to take."""
        seconds, messages = read_at - self.read_at, _messages_between(self.group, group)
        same_clock = self.process == process and seconds > max(0, _SLOWEST_CLOCK * (began - self.polled_at))
        self.group, self.process, self.read_at, self.polled_at = group, process, read_at, now
        if messages is None or not same_clock:
            return False
        # One zero for all idle groups, where a division would make a new one for each.
        latest = self.latest = messages / seconds if messages else 0.0
        # Half the window is the mean age of a sample, as in a plain average over all of it.
        share = -math.expm1(-2 * seconds / window)
        self.weight += (1 - self.weight) * share
        mean = self.mean + (latest - self.mean) * share / self.weight
        self.mean = mean if mean >= _LEAST_RATE else 0
        return True


class RateTracker:
    def __init__(self) -> None:
        self._meters: dict[Asset, _Meter] = {}
        self._unsampled = Debouncer(polls=_STALE_AFTER)
        self._ready: set[ServerName] = set()
        self._since: float | None = None
        self._latest_poll: tuple[float, float, Rates] | None = None
        """Its time, its window and its rates."""
        self._remembered_at = -math.inf
        self._remembered_a_full_window = False
        self._recalled: RememberedRates | None = None
        """From before the exporter's start, until the first poll."""

    def remember(self) -> RememberedRates | UnsetType:
        """They are many and change slowly, so most calls leave the stored ones as they are."""
        if self._latest_poll is None:
            return UNSET
        now, window, rates = self._latest_poll
        # The check begins to judge once a window is full, and must go on to after a restart.
        is_full = rates.seconds >= window
        is_due = now - self._remembered_at >= window / _WRITES_IN_A_WINDOW
        if not rates.smoothed or not (is_due or is_full != self._remembered_a_full_window):
            return UNSET
        self._remembered_at, self._remembered_a_full_window = now, is_full
        busy = {asset: rate for asset, rate in rates.smoothed.items() if rate}
        return RememberedRates(now, rates.seconds, busy)

    def resume(self, memory: RememberedRates | UnsetType) -> None:
        self._recalled = None if memory is UNSET else memory

    def update(
        self, domains: list[DomainFacts], window: float, began: float, now: float, has_consumers: bool = True
    ) -> Rates:
        """Add a poll that ran from `began` until `now`, and return the rates that are known."""
        earlier, self._meters = self._meters, {}
        self._unsampled.next_poll(now)
        latest: dict[Asset, float] = {}
        smoothed: dict[Asset, float] = {}
        delivered: dict[ServerName, float] = defaultdict(float)
        if self._latest_poll and not has_consumers:
            # A quiet poll has the same groups as the poll before, and new figures only for the streams.
            kept = self._latest_poll[-1]
            self._meters, latest, smoothed = earlier, dict(kept.latest), dict(kept.smoothed)
            delivered.update(kept.delivered)
        holding, known = set(), set()
        for domain in domains:
            for cohort in domain.cohorts:
                leader = domain.members.get(cohort.leader or "") if cohort.sample.reported_by_leader else None
                total = 0.0
                for group in cohort.groups if has_consumers or cohort.kind == "stream" else ():
                    if meter := self._measure(earlier.get(group.asset), group, leader, window, began, now):
                        smoothed[group.asset] = meter.mean
                        if meter.latest is not None:
                            latest[group.asset] = meter.latest
                            total += meter.latest
                    elif not has_consumers:
                        smoothed.pop(group.asset, None)
                        latest.pop(group.asset, None)
                if cohort.kind == "consumer":
                    delivered[ServerName(domain.name, cohort.leader or "")] += total
                names = {ServerName(domain.name, name) for name in cohort.members}
                holding |= names
                if any(group.asset in latest for group in cohort.groups):
                    known |= names
        if self._recalled and now - self._recalled.at < window:
            smoothed = self._start_from(self._recalled, window, now)
        self._recalled = None
        self._keep_those_out_of_sight(earlier, absent_members(domains))
        ready = {s.full_name for domain in domains for s in domain.members.values() if s.state == "ready"}
        measured = ready & (known | (self._ready - holding))
        self._ready = ready
        if self._since is None and measured:
            self._since = now
        seconds = 0 if self._since is None else now - self._since
        rates = Rates(latest, smoothed, frozenset(measured), seconds, dict(delivered))
        self._latest_poll = now, window, rates
        return rates

    def _start_from(self, memory: RememberedRates, window: float, now: float) -> dict[Asset, float]:
        """Give the new meters the remembered means, which count for less the older they are."""
        weight = -math.expm1(-2 * memory.seconds / window) * math.exp(-2 * (now - memory.at) / window)
        for asset, meter in self._meters.items():
            meter.mean, meter.weight = memory.smoothed.get(asset, 0), weight
        self._since, self._remembered_at = now - memory.seconds, now
        return {asset: meter.mean for asset, meter in self._meters.items()}

    def _measure(
        self,
        meter: _Meter | None,
        group: Group,
        leader: Server | None,
        window: float,
        began: float,
        now: float,
    ) -> _Meter | None:
        """Keep the group's meter for the next poll, and return it if it has a rate that is not stale."""
        has_sample = False
        if leader is not None and leader.read_at is not None:
            if meter is not None and meter.group.is_same_stream(group):
                has_sample = meter.advance(group, leader.id, leader.read_at, window, began, now)
            else:
                meter = _Meter(group, leader.id, leader.read_at, now)
        if meter is None:
            return None
        self._meters[group.asset] = meter
        if has_sample or (meter.weight and not self._unsampled.observe(NoSample(group.asset)).confirmed):
            return meter
        return None

    def _keep_those_out_of_sight(self, earlier: Mapping[Asset, _Meter], absent: set[ServerName]) -> None:
        """Keep the meters of groups that went with their leader's server, or it would return as idle."""
        for asset, meter in earlier.items() if absent else ():
            if asset not in self._meters and (asset.domain, meter.group.leader) in absent:
                self._meters[asset] = meter
                self._unsampled.observe(NoSample(asset))


def _messages_between(before: Group, group: Group) -> int | None:
    """Return how many it has stored or delivered. None after a reset, or a jump without any message."""
    if group.asset.consumer:
        return group.messages - before.messages if group.messages >= before.messages else None
    rise = group.last_seq - before.last_seq
    # A purge beyond the end raises the last sequence, and leaves the time of the newest message.
    is_jump = rise and group.last_ts and group.last_ts == before.last_ts and group.messages <= before.messages
    return None if rise < 0 or is_jump else rise

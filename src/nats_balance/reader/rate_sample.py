"""Measures message rates for a command, which has no history to take them from."""

from collections.abc import Mapping

from nats_balance.analysis.facts import absent_names
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import listing
from nats_balance.history.rates import RateTracker
from nats_balance.model.snapshot import Asset
from nats_balance.reader.reader import Reader

_STEPS = 6
"""An election or a reset then costs only one of them."""


async def sample_rates(reader: Reader, seconds: float) -> Mapping[Asset, float]:
    """Poll for that long, and return each group's mean rate."""
    clock, tracker = reader.clock, RateTracker()
    started = clock.now()
    for step in range(_STEPS + 1):
        await clock.sleep(max(0, started + step * seconds / _STEPS - clock.now()))
        began = clock.now()
        domains = (await reader.read()).domains
        # A window far longer than the sample weighs all its steps alike.
        rates = tracker.update(domains, 1000 * seconds, began, clock.now())
        if absent := absent_names(domains):
            raise UnanswerableError(f"cannot measure the rates: no data from {listing(absent)}")
        if not domains:
            break
    return rates.smoothed

"""How far each server is from its cluster's mean."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from nats_balance.model.snapshot import Server, Storage


def skew(loads: Mapping[str, int | Fraction]) -> dict[str, float]:
    """Exact until the last step, so that a value on a threshold is not over it."""
    total = sum(loads.values())
    return {
        name: float(Fraction(load * len(loads)) / total) if total else 1.0 for name, load in loads.items()
    }


def fill_skew(servers: Sequence[Server], storage: Storage) -> dict[str, float] | None:
    """Skew of the part of the limit in use; None unless every limit is known and they differ."""
    limits = {server.name: limit for server in servers if (limit := server.storage[storage].limit)}
    if len(limits) < len(servers) or len(set(limits.values())) == 1:
        return None
    return skew(
        {server.name: Fraction(server.storage[storage].used, limits[server.name]) for server in servers}
    )

"""Servers mostly say what the others say, and what they said before. A large system holds that only once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from nats_balance.model.snapshot import Asset, Group, StreamConfig
from nats_balance.reconcile.server_view import Times

T = TypeVar("T")


@dataclass(frozen=True)
class Shared:
    """Between the servers of one poll."""

    groups_before: Mapping[Asset, Group] = field(default_factory=dict)
    groups: dict[Asset, Group] = field(default_factory=dict)
    """A follower's record of each, or the first record of a new one."""
    times: dict[Asset, Times] = field(default_factory=dict)
    stream_configs: dict[Asset, StreamConfig] = field(default_factory=dict)


def once(held: dict[Asset, T], asset: Asset, value: T) -> T:
    """The value that is held already, if it is equal."""
    first = held.setdefault(asset, value)
    return first if first == value else value

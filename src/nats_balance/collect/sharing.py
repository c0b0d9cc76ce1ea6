"""Servers mostly say what the others say, and what they said before. A large system holds that only once."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from nats_balance.model.snapshot import Asset, Group, StreamConfig
from nats_balance.reconcile.server_view import Times


class KnownStream(Struct, frozen=True, gc=False):
    created: str
    config: StreamConfig
    subject: str
    """The first that it listens on. A mirror has none."""


@dataclass(frozen=True)
class Shared:
    """Between the servers of one poll."""

    groups_before: Mapping[Asset, Group] = field(default_factory=dict)
    groups: dict[Asset, Group] = field(default_factory=dict)
    """A follower's record of each, or the first record of a new one."""
    times: dict[Asset, Times] = field(default_factory=dict)
    known_streams: dict[Asset, KnownStream] = field(default_factory=dict)

"""A stream or a consumer as the state file holds it. What seldom changes is apart from what often does."""

from functools import lru_cache

from msgspec import Struct

from nats_balance.model.snapshot import Asset, Group, Replica, Storage


class RememberedGroup(Struct, frozen=True, gc=False, array_like=True):
    stream: str
    consumer: str
    cluster: str
    members: tuple[str, ...]
    wanted: int
    created: str
    raft_group: str

    @classmethod
    def of(cls, group: Group) -> "RememberedGroup":
        asset, members = group.asset, _names(group.replicas)
        return cls(
            asset.stream,
            asset.consumer,
            group.cluster,
            members,
            group.wanted,
            group.created,
            group.raft_group,
        )

    def as_group(self, domain: str, account: str, last_seq: int, size: int = 0) -> Group:
        """It has no leader and no member in contact, because only a poll can show those."""
        return Group(
            Asset(domain, account, self.stream, self.consumer),
            self.cluster,
            None,
            False,
            _replicas(*self.members),
            self.raft_group,
            self.created,
            bytes=size,
            last_seq=last_seq,
            wanted=self.wanted,
        )


class RememberedConfig(Struct, frozen=True, gc=False, array_like=True):
    storage: Storage
    mirror: bool
    api_level: int


class StreamEnd(Struct, frozen=True, gc=False, array_like=True):
    """The furthest that a stream was seen to have come."""

    last_seq: int = 0
    first_seq: int = 0
    newest_time: str = ""
    """No message that it held then was published later."""


# Thousands of groups have the same few sets of members.
@lru_cache(maxsize=4096)
def _names(replicas: tuple[Replica, ...]) -> tuple[str, ...]:
    return tuple(replica.server for replica in replicas)


@lru_cache(maxsize=4096)
def _replicas(*names: str) -> tuple[Replica, ...]:
    return tuple(map(Replica, names))

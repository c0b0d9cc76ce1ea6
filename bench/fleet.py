"""A simulated JetStream system, as plain data."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

_serial = itertools.count()


@dataclass
class SimulatedGroup:
    members: list[str]
    leader: str | None
    term: int = 1
    lag: dict[str, int] = field(default_factory=dict)
    serial: int = field(default_factory=lambda: next(_serial))
    """Makes its Raft group name and creation time its own."""

    def elect(self, leader: str, terms: int = 1) -> None:
        self.leader, self.term = leader, self.term + terms


@dataclass
class SimulatedStream(SimulatedGroup):
    bytes: int = 0
    tags: list[str] = field(default_factory=list)
    replicas: int = 0
    """As configured, where that is not the number of members."""
    consumers: dict[str, SimulatedGroup] = field(default_factory=dict)

    def add_consumer(
        self, name: str, leader: str | None = None, members: list[str] | None = None
    ) -> SimulatedGroup:
        self.consumers[name] = SimulatedGroup(members or self.members, leader or (members or self.members)[0])
        return self.consumers[name]


@dataclass
class SimulatedServer:
    tags: list[str] = field(default_factory=list)
    limit: int = 2**40
    starts: int = 0
    uptime: float = 86400
    dead: bool = False
    """Its peers no longer hear it."""


@dataclass
class Fleet:
    servers: dict[str, SimulatedServer]
    meta: SimulatedGroup
    accounts: dict[str, dict[str, SimulatedStream]] = field(default_factory=dict)
    unique_tag: str = ""
    cluster: str = "sim"

    @classmethod
    def of(cls, size: int, zones: str = "") -> "Fleet":
        """`zones` has a letter a server."""
        servers = {f"nats-{n}": SimulatedServer([f"az:{zones[n]}"] if zones else []) for n in range(size)}
        return cls(servers, SimulatedGroup(list(servers), "nats-0"))

    def add_stream(
        self, name: str, on: list[int], leader: int | None = None, account: str = "APP", size: int = 0
    ) -> SimulatedStream:
        stream = SimulatedStream(
            [f"nats-{n}" for n in on], f"nats-{on[0] if leader is None else leader}", bytes=size
        )
        self.accounts.setdefault(account, {})[name] = stream
        return stream

    def streams(self) -> Iterator[SimulatedStream]:
        return (stream for streams in self.accounts.values() for stream in streams.values())


def reference_fleet(scale: int = 1, one_account: bool = False) -> Fleet:
    """Five servers in zones of 2, 2 and 1; per unit of scale, 83 accounts, 2,640 R3 streams and 7,720 R3
    consumers."""
    chance = random.Random(1)
    fleet = Fleet.of(5, zones="aacbb")
    for number in range(2640 * scale):
        on = (
            [chance.choice((0, 1)), 2, chance.choice((3, 4))]
            if chance.random() < 0.93
            else chance.sample((0, 1, 3, 4), 3)
        )
        account = "ACCOUNT-0" if one_account else f"ACCOUNT-{number % (83 * scale)}"
        # As after a rolling restart: the servers that came back first lead most.
        leader = min(on) if chance.random() < 0.5 else chance.choice(on)
        fleet.add_stream(f"STREAM-{number}", on, leader, account, size=int(chance.expovariate(1 / 8e6)))
    streams = list(fleet.streams())
    # A few streams have many consumers, and many have few.
    popularity = [chance.paretovariate(1.5) for _ in streams]
    for number, stream in enumerate(chance.choices(streams, popularity, k=7720 * scale)):
        stream.add_consumer(
            f"consumer-{number}", stream.leader if chance.random() < 0.3 else chance.choice(stream.members)
        )
    return fleet

"""A simulated JetStream system, as plain data."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

_serial = itertools.count()
REFERENCE_STREAMS, REFERENCE_CONSUMERS = 2640, 7720


@dataclass
class SimulatedGroup:
    members: list[str]
    leader: str | None
    term: int = 1
    lag: dict[str, int] = field(default_factory=dict)
    stale_peers: int = 0
    """Members that have left, and that Raft still counts."""
    rate: float = 0
    """Messages a second."""
    handled: float = 0
    """Messages since the fleet was made."""
    is_durable: bool = True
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
    cut_routes: list[set[str]] = field(default_factory=list)
    seconds: float = 0
    """On its servers' clocks."""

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

    def advance(self, seconds: float) -> None:
        self.seconds += seconds
        for server in self.servers.values():
            server.uptime += seconds
        for stream in self.streams():
            for group in (stream, *stream.consumers.values()):
                group.handled += group.rate * seconds

    def streams(self) -> Iterator[SimulatedStream]:
        return (stream for streams in self.accounts.values() for stream in streams.values())


def reference_fleet(scale: int = 1, one_account: bool = False) -> Fleet:
    """Five servers in zones of 2, 2 and 1; per unit of scale, 83 accounts, 2,640 R3 streams and 7,720 R3
    consumers."""
    chance = random.Random(1)
    fleet = Fleet.of(5, zones="aacbb")
    for number in range(REFERENCE_STREAMS * scale):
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
    for number, stream in enumerate(chance.choices(streams, popularity, k=REFERENCE_CONSUMERS * scale)):
        stream.add_consumer(
            f"consumer-{number}", stream.leader if chance.random() < 0.3 else chance.choice(stream.members)
        )
    for stream in streams:
        # Two in three have traffic, and a few have most of it.
        stream.rate = chance.choice((0, 1, 1)) * min(2000, chance.paretovariate(1.1) / 2)
        for consumer in stream.consumers.values():
            consumer.rate = stream.rate
    return fleet


def add_watchers(fleet: Fleet, name: str) -> None:
    """Give one stream in ten an ephemeral R1 consumer, as a KV watcher has."""
    for number, stream in enumerate(itertools.islice(fleet.streams(), 0, None, 10)):
        stream.add_consumer(name, members=[stream.members[number % 3]]).is_durable = False


def wide_fleet(size: int) -> Fleet:
    """About 80 groups on each server, and one server that holds far more, so that a skew finding holds."""
    chance, fleet = random.Random(1), Fleet.of(size)
    for number in range(size * 80 // 6):
        on = chance.sample(range(1, size), 3)
        if number % (size // 2) == 0:
            on[0] = 0
        stream = fleet.add_stream(
            f"S{number}", on, account=f"A{number % 5}", size=10**9 if 0 in on else 10**7
        )
        stream.add_consumer("c", chance.choice(stream.members))
    for number in range(60):
        fleet.add_stream(f"ALONE{number}", [0], size=10**7)
    return fleet

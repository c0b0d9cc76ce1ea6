"""Servers and streams as plain data, with the server's placement rules written apart from the planner's."""

from dataclasses import dataclass, field

from nats_balance.model.snapshot import (
    Asset,
    Copy,
    Domain,
    Group,
    Replica,
    Server,
    Snapshot,
    StreamConfig,
    Usage,
)

MIB = 2**20


@dataclass
class Machine:
    tags: list = field(default_factory=list)
    cluster: str = "east"
    limit: int = 1000 * MIB
    api_level: int = 2
    up: bool = True
    starts: int = 0
    uptime: int = 86400


@dataclass
class Held:
    members: list
    bytes: int = MIB
    max_bytes: int = 0
    tags: tuple = ()
    api_level: int = 0
    account: str = "APP"
    consumers: dict = field(default_factory=dict)
    """By name, the members."""
    arriving: str = ""
    copied: int = 0
    """Of the copy that is arriving."""
    delivered: int = 100
    damaged: dict = field(default_factory=dict)
    """By server, the bytes that its copy still holds."""

    def __post_init__(self):
        self.replicas, self.leader = len(self.members), self.members[0]
        self.sizes = {name: len(members) for name, members in self.consumers.items()}


@dataclass
class Estate:
    machines: dict
    streams: dict = field(default_factory=dict)
    version: str = "2.12.0"
    unique_tag: str = ""
    max_ha_assets: int = 0
    meta_leader: str = "n0"

    @classmethod
    def of(cls, size, tagged=True, **settings):
        return cls({f"n{n}": Machine([f"is:n{n}"] if tagged else []) for n in range(size)}, **settings)

    def add(self, name, *members, **config):
        self.streams[name] = Held(list(members), **config)
        return self.streams[name]

    def on(self, name):
        return [stream for stream in self.streams.values() if name in stream.members]

    def counts(self):
        return {name: len(self.on(name)) for name in self.machines}

    def used(self, name):
        return sum(stream.bytes for stream in self.on(name))

    def reserved(self, name):
        return sum(stream.max_bytes for stream in self.on(name))

    def free(self, name):
        return self.machines[name].limit - max(self.used(name), self.reserved(name))

    def raft_groups(self, name):
        groups = (
            members for stream in self.on(name) for members in (stream.members, *stream.consumers.values())
        )
        return sum(name in members and len(members) > 1 for members in groups)

    def zone(self, name):
        return next((tag for tag in self.machines[name].tags if tag.startswith("az:")), None)

    def candidates(self, stream, source, tags):
        """Those of its own cluster, the preferred one first."""
        wanted = [*stream.tags, *tags]
        spreads = self.unique_tag and not any(tag.lstrip("!").startswith(self.unique_tag) for tag in wanted)
        taken = {self.zone(name) for name in stream.members if name != source}

        def is_allowed(name, machine):
            can_exclude = self.version >= "2.12"
            return (
                name not in stream.members
                and machine.cluster == self.machines[source].cluster
                and "!jetstream" not in machine.tags
                and all(
                    tag[1:] not in machine.tags if tag[0] == "!" and can_exclude else tag in machine.tags
                    for tag in wanted
                )
                and not (spreads and self.zone(name) in {None, *taken})
                and stream.max_bytes <= self.free(name)
                and not 0 < self.max_ha_assets <= self.raft_groups(name)
            )

        def preference(name):
            replicated = sum(other.replicas > 1 for other in self.on(name))
            return replicated if stream.replicas > 1 else 0, -self.free(name), len(self.on(name)), name

        return sorted((name for name, own in self.machines.items() if is_allowed(name, own)), key=preference)

    def relocate(self, stream, source, destination):
        for members in (stream.members, *stream.consumers.values()):
            if source in members:
                members.remove(source)
                if destination not in members:
                    members.append(destination)
        if stream.leader == source:
            stream.leader = stream.members[0]

    def snapshot(self):
        groups, stream_configs = [], []
        for name, stream in self.streams.items():
            asset = Asset("", stream.account, name)
            stream_configs.append(
                StreamConfig(
                    asset,
                    stream.replicas,
                    "file",
                    stream.tags,
                    stream.max_bytes,
                    api_level=stream.api_level,
                )
            )
            groups.append(self._stream(asset, stream))
            groups += [
                self._group(
                    Asset("", stream.account, name, consumer),
                    members,
                    members[0],
                    wanted=stream.sizes[consumer],
                    last_seq=stream.delivered,
                )
                for consumer, members in stream.consumers.items()
            ]
        meta = self._group(Asset(""), list(self.machines), self.meta_leader)
        return Snapshot(
            1,
            domains=(Domain("", True, meta, system_account="SYS"),),
            servers=tuple(map(self._server, self.machines)),
            groups=tuple(groups),
            stream_configs=tuple(stream_configs),
            accounts=tuple({stream.account for stream in self.streams.values()}),
        )

    def _stream(self, asset, stream):
        """It has a message for each byte."""
        size = stream.bytes
        return self._group(
            asset,
            stream.members,
            stream.leader,
            wanted=stream.replicas,
            bytes=stream.bytes,
            messages=stream.bytes,
            last_seq=stream.bytes,
            copies=tuple(Copy(name, size, 1, size, size) for name in stream.members),
        )

    def _group(self, asset, members, leader, **figures):
        replicas = tuple(
            Replica(name, "heard" if self.machines[name].up else "offline", self.machines[name].up)
            for name in sorted(members)
        )
        cluster = self.machines[members[0]].cluster
        return Group(asset, cluster, leader, True, replicas, raft_group=str(asset), created="then", **figures)

    def _server(self, name):
        machine = self.machines[name]
        if not machine.up:
            return Server(name, "", machine.cluster, "silent", id=name)
        return Server(
            name,
            "",
            machine.cluster,
            "ready",
            id=name,
            version=self.version,
            uptime=1000,
            tags=tuple(machine.tags),
            unique_tag=self.unique_tag,
            zone=self.zone(name) or "",
            can_choose_leader=True,
            api_level=machine.api_level,
            storage={
                "file": Usage(self.used(name), machine.limit, self.reserved(name)),
                "memory": Usage(0, MIB),
            },
            replicas={"stream": len(self.on(name)), "consumer": 0},
            ha_assets=self.raft_groups(name),
            max_ha_assets=self.max_ha_assets,
        )


def random_estate(chance, streams, tagged):
    """Lopsided, with zones, pools of servers, reservations and limits that are often tight."""
    estate = Estate.of(chance.randint(4, 6), tagged, version=chance.choice(("2.10.29", "2.12.0")))
    has_zones = chance.random() < 0.3
    estate.unique_tag = "az:" if has_zones else ""
    for number, machine in enumerate(estate.machines.values()):
        machine.tags += [f"az:{number % 3}"] if has_zones else []
        machine.tags += ["ssd"] if chance.random() < 0.8 else []
        machine.api_level = 2 if chance.random() < 0.9 else 1
    names = list(estate.machines)
    for number in range(streams):
        pool = names[:-1] if chance.random() < 0.8 else names
        members = chance.sample(pool, chance.choice((1, 3, 3)))
        if has_zones and len({estate.zone(name) for name in members}) < len(members):
            members = names[:3]
        size = int(chance.paretovariate(1.2) * MIB)
        estate.add(
            f"S{number}",
            *members,
            bytes=size,
            max_bytes=chance.choice((0, 0, size * 3)),
            tags=("ssd",)
            if chance.random() < 0.3 and all("ssd" in estate.machines[m].tags for m in members)
            else (),
            api_level=min(estate.machines[name].api_level for name in members)
            if chance.random() < 0.2
            else 0,
            consumers={"c": list(members)} if chance.random() < 0.4 else {},
        )
    mean = sum(map(estate.used, names)) / len(names)
    for name, machine in estate.machines.items():
        held = max(estate.used(name), estate.reserved(name))
        machine.limit = int(held * 1.15 + mean * chance.choice((0.3, 1, 3, 10)))
    if chance.random() < 0.25:
        estate.max_ha_assets = max(map(estate.raft_groups, names)) + chance.randint(2, 4)
    return estate

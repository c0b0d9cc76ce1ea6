"""Random healthy snapshots, for the planner."""

from msgspec.structs import replace

from nats_balance.model.snapshot import Asset, Domain, Group, Replica, Server, Snapshot, Usage


def group(asset, members, leader):
    return Group(asset, "c", leader, True, tuple(Replica(name, "heard", True) for name in sorted(members)))


def random_snapshot(chance):
    names = [f"s{number}" for number in range(chance.randint(3, 6))]
    favourite = chance.choice(names)

    def leader(members, likely):
        return likely if likely in members and chance.random() < 0.6 else chance.choice(members)

    groups = []
    # Streams come in runs of twins, so that the planner's merging of alike streams is exercised.
    for kind in range(chance.randint(1, 5)):
        members = chance.sample(names, min(len(names), chance.choice((1, 2, 3, 3, 3, 5))))
        first = leader(members, favourite)
        consumers = []
        for _ in range(chance.choice((0, 2, 3, 4, 5, 7))):
            own = (
                members if chance.random() < 0.8 else chance.sample(members, chance.randint(1, len(members)))
            )
            consumers.append((own, leader(own, chance.choice((first, favourite)))))
        for twin in range(chance.choice((1, 1, 2, 3))):
            stream = Asset("", f"A{twin % 2}", f"S{kind}-{twin}")
            groups.append(group(stream, members, first))
            groups += [
                group(replace(stream, consumer=f"c{n}"), *consumer) for n, consumer in enumerate(consumers)
            ]
    usage = {"file": Usage(0, 2**40), "memory": Usage(0, 2**30)}
    servers = [
        Server(
            name,
            "",
            "c",
            "ready",
            id=name,
            can_choose_leader=True,
            storage=usage,
            replicas={"stream": 0, "consumer": 0},
        )
        for name in names
    ]
    return Snapshot(
        1, (), (Domain("", True, group(Asset(""), names, names[0])),), tuple(servers), tuple(groups)
    )


def after(snapshot, moves):
    targets = {move.group.asset: move.target for move in moves}
    return replace(
        snapshot, groups=tuple(replace(g, leader=targets.get(g.asset, g.leader)) for g in snapshot.groups)
    )

"""Shares, skew and co-location, with the cases that users have reported."""

import random
from collections import Counter

import pytest

from bench.fleet import Fleet
from nats_balance.analysis.leaders import fair_loads
from tests.support import solver

GIB = 2**30


def holding(*replicas, zones=""):
    """R3 streams that leave these many replicas on each server."""
    fleet, left = Fleet.of(len(replicas), zones), list(replicas)
    for number in range(sum(replicas) // 3):
        on = sorted(range(len(left)), key=lambda server: -left[server])[:3]
        fleet.add_stream(f"S{number}", on, on[number % 3])
        left = [count - (server in on) for server, count in enumerate(left)]
    assert not any(left)
    return fleet


def storing(*gibibytes):
    fleet = Fleet.of(len(gibibytes))
    for server, size in enumerate(gibibytes):
        for part in range(4):
            fleet.add_stream(f"S{server}-{part}", [server], size=int(size * GIB / 4))
    return fleet


def colocated(shared, consumers, name="S", fleet=None):
    fleet = fleet or Fleet.of(3)
    stream = fleet.add_stream(name, [0, 1, 2])
    for number in range(consumers):
        stream.add_consumer(f"c{number}", "nats-0" if number < shared else f"nats-{1 + number % 2}")
    stream.add_consumer("unreplicated", members=["nats-0"])
    return fleet


def one_a_zone(streams, size=0):
    fleet = Fleet.of(5, zones="aabbc")
    fleet.unique_tag = "az:"
    for number in range(streams):
        on = [number % 2, 2 + number // 2 % 2, 4]
        fleet.add_stream(f"S{number}", on, on[number % 3], size=size)
    return fleet


@pytest.fixture
def judge(simulate):
    async def poll(fleet, **settings):
        return await (await simulate(fleet)).watch(**settings).poll()

    return poll


@pytest.mark.parametrize("seed", range(4))
def test_fair_share_equals_an_independent_solver(seed):
    chance = random.Random(seed)
    for _ in range(50):
        servers = tuple(f"s{n}" for n in range(chance.randint(2, 8)))
        kinds = [
            tuple(sorted(chance.sample(servers, chance.randint(1, min(5, len(servers))))))
            for _ in range(chance.randint(1, 8))
        ]
        seats = [kind for kind in kinds for _ in range(chance.choice((1, 2, 3, 20)))]

        assert fair_loads(servers, frozenset(Counter(seats).items())) == solver.fair_loads(servers, seats)


async def test_a_burst_of_streams_leaves_replicas_lopsided(judge):
    scrape = await judge(holding(28, 1, 28, 0, 27))
    skew = scrape.by_server("server_replica_skew_ratio", kind="stream")
    assert (round(skew["nats-0"], 2), skew["nats-3"]) == (1.67, 0)
    assert scrape.findings("replica_imbalance", "server_name", "severity") == {
        (f"nats-{n}", "warning") for n in range(5)
    }
    assert (await judge(holding(18, 14, 17, 18, 17))).status("replica_imbalance") == "ok"
    assert (await judge(holding(9, 0, 9, 0, 9))).status("replica_imbalance") == "ok"


async def test_storage_of_80_20_and_20_is_info_and_more_is_a_warning(judge):
    scrape = await judge(storing(80, 20, 20))
    assert list(scrape.by_server("server_storage_skew_ratio", storage="file").values()) == [2, 0.5, 0.5]
    assert set(scrape.by_server("server_storage_skew_ratio", storage="memory").values()) == {1}
    assert scrape.findings("storage_skew", "server_name", "severity", "storage") == {
        ("nats-0", "info", "file")
    }
    assert (await judge(storing(81, 20, 20))).status("storage_skew") == "warning"
    assert (await judge(storing(0.9, 0, 0))).status("storage_skew") == "ok"


async def test_where_one_stream_is_the_skew_it_is_named_and_no_move_is_advised(simulate):
    fleet = storing(2, 2, 2)
    fleet.add_stream("HUGE", [1], size=50 * GIB)
    watcher = (await simulate(fleet)).watch()

    scrape = await watcher.poll()

    assert scrape.findings("storage_skew", "server_name", "severity", "forced") == {
        ("nats-1", "info", "true")
    }
    (finding,) = next(own["findings"] for own in watcher.report["checks"] if own["id"] == "storage_skew")
    assert "Stream APP/HUGE alone has 50.0 GiB" in finding["message"]
    assert finding["remedy"].startswith("No move helps")


async def test_where_limits_differ_the_part_in_use_is_judged(judge):
    fleet = storing(80, 10, 10)
    for server, limit in zip(fleet.servers.values(), (800, 100, 100), strict=True):
        server.limit = limit * GIB
    assert (await judge(fleet)).status("storage_skew") == "ok"
    fleet.servers["nats-1"].limit = 20 * GIB
    assert (await judge(fleet)).findings("storage_skew", "server_name", "severity") == {("nats-1", "warning")}


@pytest.mark.parametrize(
    ("used", "status"), [(89, "ok"), (90, "warning"), (95, "critical"), (101, "critical")]
)
async def test_storage_pressure(judge, used, status):
    fleet = storing(used, 0, 0)
    fleet.servers["nats-0"].limit = 100 * GIB
    assert (await judge(fleet)).status("storage_pressure") == status


@pytest.mark.parametrize("unique_tag", ["az:", ""])
async def test_skew_that_zones_force_is_only_info(judge, unique_tag):
    fleet = one_a_zone(40, size=GIB)
    fleet.unique_tag = unique_tag
    scrape = await judge(fleet, checks={"storage_skew": {"warning": 1.6}})
    assert scrape.value("server_replica_skew_ratio", server_name="nats-4", kind="stream") == pytest.approx(
        5 / 3
    )
    for check in ("replica_imbalance", "storage_skew"):
        assert scrape.findings(check, "server_name", "severity", "forced") == {("nats-4", "info", "true")}


async def test_skew_within_a_zone_is_not_forced(judge):
    fleet = one_a_zone(40)
    for stream in fleet.streams():
        stream.members[0], stream.leader = "nats-0", "nats-4"
    found = (await judge(fleet)).findings("replica_imbalance", "server_name", "severity")
    assert found == {("nats-0", "warning"), ("nats-1", "warning"), ("nats-4", "info")}


async def test_skew_that_tags_force_is_only_info(judge):
    fleet = holding(12, 12, 12, 0, 0)
    for name in ("nats-0", "nats-1", "nats-2"):
        fleet.servers[name].tags = ["ssd"]
    assert (await judge(fleet)).status("replica_imbalance") == "warning"
    for stream in fleet.streams():
        stream.tags = ["SSD"]
    assert (await judge(fleet)).findings("replica_imbalance", "severity", "forced") == {("info", "true")}


@pytest.mark.parametrize(
    ("shared", "consumers", "status"), [(7, 12, "warning"), (6, 12, "ok"), (2, 3, "info"), (2, 2, "ok")]
)
async def test_colocation(judge, shared, consumers, status):
    scrape = await judge(colocated(shared, consumers))
    assert scrape.value("stream_colocation_ratio") == (shared / consumers if consumers >= 3 else None)
    assert (scrape.status("leader_colocation"), scrape.value("colocated_streams")) == (status, status != "ok")


@pytest.mark.parametrize(("pattern", "status"), [("S", "ok"), ("APP/S*", "ok"), ("OTHER/*", "warning")])
async def test_streams_can_be_exempt_from_colocation(judge, pattern, status):
    assert (await judge(colocated(12, 12), checks={"leader_colocation": {"exempt": pattern}})).status(
        "leader_colocation"
    ) == status


@pytest.mark.parametrize(
    ("leaders", "flagged"),
    [
        ((15, 15, 0), {"nats-2"}),
        ((6, 6, 0), set()),
        ((8, 0, 0), {"nats-0", "nats-1", "nats-2"}),
        ((7, 0, 0), set()),
        ((15, 10, 5), set()),
    ],
)
async def test_leader_imbalance_needs_a_ratio_and_five_moves(judge, leaders, flagged):
    fleet = Fleet.of(3)
    for server, count in enumerate(leaders):
        for number in range(count):
            fleet.add_stream(f"S{server}-{number}", [0, 1, 2], server)
    assert (await judge(fleet)).findings("leader_imbalance", "server_name") == flagged


async def test_consumers_that_no_plan_would_even_out_are_only_info(judge):
    # nats-2 holds and leads four streams, and may lead one in three of their consumers. Its share is 12.
    fleet = Fleet.of(3)
    for number in range(12):
        on, leader = ([0, 1, 2], 2) if number < 4 else ([0, 1], number % 2)
        stream = fleet.add_stream(f"S{number}", on, leader)
        for index, server in enumerate(on if number < 4 else (leader, 1 - leader, 1 - leader)):
            stream.add_consumer(f"c{index}", f"nats-{server}")

    held = await judge(fleet)
    free = await judge(fleet, checks={"leader_colocation": {"exempt": "S*"}})

    assert held.findings("leader_imbalance", "server_name", "severity") == {("nats-2", "info")}
    assert free.findings("leader_imbalance", "server_name", "severity") == {("nats-2", "warning")}


async def test_consumers_that_a_plan_would_even_out_warn_although_the_streams_are_even(judge):
    fleet = Fleet.of(3)
    for number in range(6):
        stream = fleet.add_stream(f"S{number}", [0, 1, 2], number % 3)
        for index in range(3):
            stream.add_consumer(f"c{index}", "nats-0")

    assert (await judge(fleet)).findings("leader_imbalance", "kind", "severity") == {("consumer", "warning")}


async def test_a_server_that_can_lead_nothing_is_not_starved(judge):
    scrape = await judge(holding(30, 30, 30, 0, 0))
    assert list(scrape.by_server("server_leader_fair_share_ratio", kind="stream").values()) == [1 / 3] * 3 + [
        0,
        0,
    ]
    assert scrape.status("leader_imbalance") == "ok"
    assert not scrape.select("server_leader_share_ratio", kind="consumer")


async def test_series_are_bounded_and_a_listed_finding_keeps_its_place(simulate):
    fleet = Fleet.of(3)
    for number in range(120):
        colocated(3, 3, f"S{number:03}", fleet)
    watcher = (await simulate(fleet)).watch()
    scrape = await watcher.poll()
    listed = scrape.findings("leader_colocation", "stream")
    assert (
        len(listed),
        len(scrape.select("stream_colocation_ratio")),
        scrape.value("colocated_streams"),
    ) == (20, 100, 120)
    assert len(scrape.select("server_top_stream_bytes")) == 30

    colocated(9, 9, "WORSE", fleet)
    assert (await watcher.poll()).findings("leader_colocation", "stream") == listed
    colocated(10, 10, "WARNING", fleet)
    assert (await watcher.poll()).findings("leader_colocation", "stream") - listed == {"WARNING"}


async def test_filters_leave_out_streams_with_their_consumers_but_not_their_bytes(judge):
    fleet = colocated(12, 12, "KV_cache")
    fleet.add_stream("ORDERS", [0, 1, 2], size=5)
    fleet.add_stream("ORDERS", [0, 1, 2], account="TEST", size=7)
    scrape = await judge(fleet, filters={"exclude_streams": "KV_*", "exclude_accounts": "TE*"})
    assert scrape.by("kind", "server_leaders", server_name="nats-0") == {"stream": 1, "consumer": 0}
    assert scrape.value("server_storage_bytes", server_name="nats-0", storage="file") == 12
    only = await judge(fleet, filters={"include_streams": "TEST/*", "include_accounts": "TEST, APP"})
    assert set(only.by("account", "server_top_stream_bytes")) == {"TEST"}


async def test_a_disabled_check_is_left_out(judge):
    assert (await judge(colocated(12, 12), checks={"leader_colocation": {"enabled": "no"}})).status(
        "leader_colocation"
    ) is None


async def test_zone_fragile_and_the_loss_metrics(judge):
    fleet = one_a_zone(4)
    assert (await judge(fleet)).status("zone_fragile") == "ok"
    fleet.add_stream("RISKY", [0, 1, 4]).add_consumer("c")
    fleet.add_stream("SINGLE", [2])

    scrape = await judge(fleet)

    assert scrape.findings("zone_fragile", "stream", "kind") == {("RISKY", "stream"), ("RISKY", "consumer")}
    assert scrape.by("server_zone", "zone_loss_groups_without_quorum", kind="stream") == {
        "a": 1,
        "b": 0,
        "c": 0,
    }
    assert scrape.by("server_zone", "zone_loss_unreplicated_assets", kind="stream") == {
        "a": 0,
        "b": 1,
        "c": 0,
    }
    assert set(scrape.by_server("server_loss_groups_without_quorum").values()) == {0}
    crowded = await judge(fleet, zones={"nats-2": "a"})
    assert crowded.by("server_zone", "zone_loss_meta_has_quorum") == {"a": 0, "b": 1, "c": 1}
    assert (None, "meta") in crowded.findings("zone_fragile", "stream", "kind")
    assert (await judge(fleet, zones={"nats-4": "b"})).status("zone_fragile") is None
    fleet.servers["nats-3"].tags = []
    partly = await judge(fleet)
    assert (partly.status("zone_fragile"), partly.select("zone_loss_meta_has_quorum")) == ("unknown", [])

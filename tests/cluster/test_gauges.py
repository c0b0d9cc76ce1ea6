import pytest

from tests.support.gauges import assert_gauges_match
from tests.support.workload import ask_the_api, populate, step_down_meta, writing

pytestmark = pytest.mark.core


async def test_both_sources_equal_the_jetstream_api(lab):
    cluster = await lab.cluster(5)
    shop, bank = await lab.client(cluster), await lab.client(cluster, "bank")
    await populate(shop, bank)
    facts = await ask_the_api(SHOP=shop, BANK=bank)
    total = sum(fact.bytes * len(fact.members) for fact in facts)
    watchers = lab.watch(cluster.urls), lab.watch([cluster[0].client_url("sys")])

    for watcher in watchers:
        await watcher.until_healthy()
        scrape = await watcher.until(
            lambda s: sum(size for _, size in s.select("server_storage_bytes")) == total
        )
        assert_gauges_match(scrape, facts, cluster.names)
        assert scrape.by_server("server_up", nats_cluster="east") == dict.fromkeys(cluster.names, 1)
        meta = [
            scrape.value(f"meta_{name}")
            for name in ("peers", "peers_healthy", "has_leader", "fault_tolerance")
        ]
        assert meta == [5, 5, 1, 2]
    assert watchers[0].scrape.statuses == watchers[1].scrape.statuses

    for _ in range(3):
        await shop.step_down("ORDERS")
    await shop.step_down("ORDERS", "c1")
    await step_down_meta(await lab.client(cluster, "sys"), cluster)
    expected = {"stream": 3, "consumer": 1, "meta": 1}
    facts = await ask_the_api(SHOP=shop, BANK=bank)
    for watcher in watchers:
        if "leader_changes" not in watcher.scrape.by("method", "election_method_info"):
            await watcher.until(lambda scrape: scrape.elections == expected)
            assert (await watcher.poll()).elections == expected
        assert_gauges_match(await watcher.until_healthy(), facts, cluster.names)


async def test_a_healthy_cluster_under_writes_has_no_finding_in_100_polls(lab):
    cluster = await lab.cluster(3)
    shop = await lab.client(cluster)
    streams = ["A", "B", "C"]
    for stream in streams:
        await shop.add_stream(stream, max_msgs=10_000)
        await shop.add_consumer(stream, "reader")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    async with writing(shop, streams, writers=30) as acknowledged:
        for _ in range(100):
            assert set((await watcher.poll()).statuses.values()) <= {"ok", "info"}, watcher.report["checks"]

    assert sum(map(len, acknowledged.values())) > 100
    assert watcher.scrape.elections == {"meta": 0, "stream": 0, "consumer": 0}

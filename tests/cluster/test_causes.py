"""Rebalancings and look-ups, on real servers."""

import asyncio

import pytest

from nats_balance.demo.damage import SMALL_BLOCKS, lose_block
from nats_balance.demo.servers import until_formed
from tests.support.damage import own_copy
from tests.support.exporter import run_cli
from tests.support.workload import publish

pytestmark = pytest.mark.lengthy


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_apply_raises_no_warning_and_a_storm_does(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    for number in range(12):
        await shop.add_stream(f"S{number}")
        await shop.add_consumer(f"S{number}", "c")
        await shop.lead_from("n0", f"S{number}")
        await shop.lead_from("n0", f"S{number}", "c")
    # The servers have only just started, which would excuse everything.
    no_grace = {"NATS_BALANCE_CHECKS_FREQUENT_ELECTIONS_RESTART_GRACE": "0"}
    exporters = [
        lab.daemon(*targets, "--interval", "2s", env=no_grace)
        for targets in (cluster.urls, [cluster[0].client_url("sys")])
    ]
    await asyncio.gather(*(exporter.next_polls(1) for exporter in exporters))

    applied = await run_cli(
        "apply", *cluster.urls, "--account", f"SHOP={cluster[0].client_url('shop')}", stdin="y\n"
    )

    assert applied.code == 0, applied
    for exporter in exporters:
        scrape = await exporter.next_polls()
        assert min(scrape.elections["stream"], scrape.elections["consumer"]) >= 8
        assert [e for e in await exporter.events("finding") if e["check"] == "frequent_elections"] == []

    # The run of the rebalancing has not ended yet.
    for _ in range(40):
        await shop.step_down("S0", "c")
    for exporter in exporters:
        await exporter.until(lambda scrape: scrape.findings("frequent_elections", "kind") == {"consumer"})
        assert "no suspect" in (await exporter.findings("frequent_elections"))[0]["message"]


async def test_stream_and_server_show_a_damaged_copy_as_its_own_server_does(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("ORDERS", **SMALL_BLOCKS)
    await shop.add_consumer("ORDERS", "worker")
    await shop.lead_from("n0", "ORDERS")
    await publish(shop, "ORDERS", 45, size=2000)
    await lab.watch(cluster.urls).until_healthy()
    cluster[2].stop()
    lose_block(cluster[2], "ORDERS")
    cluster[2].start()
    await until_formed(cluster)
    await shop.lead_from("n0", "ORDERS")
    left = (await own_copy(cluster[2], "ORDERS"))["state"]["messages"]
    assert left < 45

    for targets in (cluster.urls, [cluster[0].client_url("sys")]):
        stream = (await run_cli("stream", "ORDERS", *targets, "--json")).json
        assert (stream["account"], stream["leader"], stream["placement"]["max_bytes"]) == (
            "SHOP",
            "n0",
            127_000,
        )
        assert [(r["server"], r["healthy"], r["messages"], r["last_seq"]) for r in stream["replicas"]] == [
            ("n0", True, 45, 45),
            ("n1", True, 45, 45),
            ("n2", False, left, 45),
        ]
        server = (await run_cli("server", "n2", *targets, "--json")).json
        assert [(row["stream"], row["state"]) for row in server["streams"]] == [("ORDERS", "degraded")]
        assert [(route["peer"], route["rtt_seconds"] < 5) for route in server["routes"]] == [
            ("n0", True),
            ("n1", True),
        ]
        assert "replica_diverged" in {finding["check"] for finding in server["findings"]}

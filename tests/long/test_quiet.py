"""A healthy cluster under every kind of load gives no finding, and no needless refusal."""

import asyncio
import signal

import pytest

from nats_balance.demo.servers import until_formed
from tests.support.busy import busy
from tests.support.exporter import run_cli

pytestmark = pytest.mark.hungry

BY_CHANCE = ("leader_imbalance", "leader_colocation", "load_imbalance", "replica_imbalance")
"""Leaders fall where they may."""
ABOUT_CAUSES = ("frequent_elections", "server_stalled", "raft_backlog", "api_backlog")


def complaints(report):
    return [check for check in report["checks"] if check["status"] != "ok" and check["id"] not in BY_CHANCE]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["2.10", "2.11", "2.12", "newest"])
async def test_200_polls_and_50_commands_find_nothing_on_a_busy_healthy_cluster(lab):
    cluster = await lab.cluster()
    sources = cluster.urls, [cluster[0].client_url("sys")]
    owner, found = cluster[1].client_url("shop"), []

    async def poll(targets):
        watcher = lab.watch(targets, accounts={"SHOP": {"url": owner}})
        await watcher.until_healthy()
        for _ in range(200):
            await watcher.poll()
            found.extend(check for check in complaints(watcher.report) if check["findings"])
            await asyncio.sleep(0.2)

    async def ask():
        for number in range(50):
            targets = [*sources[number % 2], *[f"--account=SHOP={owner}"] * (number % 3 > 0)]
            found.extend(complaints((await run_cli("check", "--json", *targets)).json))
            if number % 5 == 0:
                name = cluster[number % 3].name
                gate = await run_cli("can-restart", "--server", name, "--accept=SHOP/MEMORY1", *targets)
                assert gate.code == 0, gate

    async with busy(await lab.client(cluster)) as done:
        await asyncio.gather(*map(poll, sources), ask())

    assert found == []
    assert min(done[kind] for kind in ("writes", "acks", "purges", "creations")) >= 20, done


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_a_busy_cluster_and_its_rolling_restart_name_nobody(lab):
    cluster = await lab.cluster()
    sources = cluster.urls, [cluster[0].client_url("sys")]
    async with busy(await lab.client(cluster)):
        exporters = [lab.daemon(*targets, "--interval", "3s") for targets in sources]
        await asyncio.gather(*(exporter.next_polls(6) for exporter in exporters))
        for exporter in exporters:
            statuses = (await exporter.scrape()).statuses
            assert {statuses[check] for check in ABOUT_CAUSES} == {"ok"}
        for server, how in zip(cluster, (signal.SIGINT, signal.SIGKILL, signal.SIGUSR2), strict=True):
            await asyncio.to_thread(server.stop, how)
            await asyncio.gather(*(exporter.next_polls(1) for exporter in exporters))
            server.start()
            await until_formed(cluster)
        for exporter in exporters:
            await exporter.until(lambda scrape: scrape.statuses["server_unreachable"] == "ok")
        await asyncio.gather(*(exporter.next_polls(3) for exporter in exporters))

    for exporter in exporters:
        assert sum((await exporter.scrape()).elections.values()) >= 5
        assert await exporter.events("stall") == await exporter.events("isolation") == []
        assert [event for event in await exporter.events("finding") if event["check"] in ABOUT_CAUSES] == []
        assert [event["server"] for event in await exporter.events("server_stop")] == cluster.names

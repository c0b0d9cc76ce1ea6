"""Backlogs on real servers. Making one takes much CPU for some seconds."""

import asyncio
import contextlib

import pytest

pytestmark = pytest.mark.hungry


@contextlib.asynccontextmanager
async def keeping_full(client, subject, body, length, target, headers=None):
    """Publishes `target` messages without waiting for answers, whenever `length()` is below that."""

    async def flood():
        while True:
            if await length() < target:
                for _ in range(target):
                    await client.publish(subject, body, reply="nobody.listens", headers=headers)
            await asyncio.sleep(0.05)

    task = asyncio.create_task(flood())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def add_wide_stream(shop, **config):
    """Going through its subjects keeps a server busy, however fast the disk is."""
    await shop.add_stream("WIDE", subjects=["WIDE.>"], **config)
    await shop.publish("WIDE.first", b"")
    for number in range(20_000):
        await shop.client.publish(f"WIDE.{number}.a")
    await shop.publish("WIDE.last", b"")


async def test_a_flood_of_api_requests(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await add_wide_stream(shop, replicas=1, storage="memory", placement={"tags": ["is:n1"]})
    watcher = lab.watch(cluster.urls, confirm_after=1)
    assert (await watcher.until_healthy()).status("api_backlog") == "ok"

    async def pending():
        return (await cluster[1].get("jsz"))["meta_cluster"]["pending"]

    # For each of these, the server sorts all of the stream's subjects.
    costly = b'{"subjects_filter": ">", "offset": 19999}'
    async with keeping_full(shop.client, "$JS.API.STREAM.INFO.WIDE", costly, pending, 1000):
        scrape = await watcher.until(lambda scrape: scrape.status("api_backlog") == "warning")
    assert scrape.findings("api_backlog", "server_name") == {"n1"}
    assert scrape.value("server_api_pending_requests", server_name="n1") > 500

    await watcher.until(lambda scrape: scrape.status("api_backlog") == "ok")


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_a_stream_that_gets_more_than_its_members_can_apply(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await add_wide_stream(shop, allow_rollup_hdrs=True)
    watcher = lab.watch(cluster.urls, confirm_after=1, checks={"raft_backlog": {"unapplied": 10}})
    await watcher.until(
        lambda scrape: scrape.status("raft_backlog") == "ok" == scrape.status("group_degraded")
    )

    async def unapplied():
        (node,) = (await cluster[2].get("raftz?acc=SHOP"))["SHOP"].values()
        return node["committed"] - node["applied"]

    # For each of these, every member searches all of the stream's subjects.
    async with keeping_full(shop.client, "WIDE.*.b", b"", unapplied, 30, {"Nats-Rollup": "sub"}):
        scrape = await watcher.until(lambda scrape: "n2" in scrape.findings("raft_backlog", "server_name"))
    assert "in stream SHOP/WIDE" in watcher.messages("raft_backlog")
    assert scrape.value("server_raft_unapplied_entries", server_name="n2") > 2

    await watcher.until(lambda scrape: scrape.status("raft_backlog") == "ok")

"""Quiet polls of real servers: that they happen under load, and that they hide nothing."""

import asyncio
import contextlib
import time

import pytest

from nats_balance.demo.servers import eventually
from tests.support import damage
from tests.support.exporter import HEALTH_CHECKS, run_cli
from tests.support.workload import meta_leader_among, publish, writing

pytestmark = pytest.mark.lengthy

STREAMS = ["A", "B", "C"]
ALWAYS = {"NATS_BALANCE_QUIET_POLLS": "always"}


async def populated(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    for stream in STREAMS:
        await shop.add_stream(stream, max_msgs=1000)
        await shop.add_consumer(stream, "c")
    return cluster, shop, (cluster.urls, [cluster[0].client_url("sys")])


def was_quiet(watcher):
    snapshot = watcher.monitor.reader.latest.snapshot
    return snapshot.consumers_read_at < snapshot.taken_at


async def until_first_quiet_poll(watcher):
    await watcher.until(lambda _: not was_quiet(watcher))
    await watcher.until(lambda _: was_quiet(watcher))


@contextlib.asynccontextmanager
async def in_background(*works):
    tasks = [asyncio.create_task(work) for work in works]
    try:
        yield
        assert not any(task.done() for task in tasks)
    finally:
        # nats-py can swallow a cancellation.
        while tasks:
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=0.1)


async def consume(shop, stream, reply):
    subscription = await shop.client.jetstream().pull_subscribe_bind("c", stream)
    while True:
        with contextlib.suppress(TimeoutError):
            for message in await subscription.fetch(50, timeout=1):
                await reply(message)


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_traffic_and_watchers_leave_most_polls_quiet_and_give_no_finding(lab):
    _, shop, sources = await populated(lab)
    watchers_made = 0

    async def come_and_go():
        nonlocal watchers_made
        config = {"num_replicas": 1, "mem_storage": True, "ack_policy": "none"}
        while True:
            name = f"watcher{watchers_made}"
            await shop.insist(
                f"CONSUMER.CREATE.A.{name}", {"stream_name": "A", "config": config | {"name": name}}
            )
            if watchers_made >= 3:
                await shop.request(f"CONSUMER.DELETE.A.watcher{watchers_made - 3}")
            watchers_made += 1
            await asyncio.sleep(0.1)

    async def quiet_polls_in_40(targets):
        watcher, quiet = lab.watch(targets, quiet_polls="always"), 0
        await watcher.until_healthy()
        for _ in range(40):
            await asyncio.sleep(0.5)
            statuses = (await watcher.poll()).statuses
            assert {statuses[check] for check in (*HEALTH_CHECKS, "asset_not_running")} == {"ok"}, statuses
            quiet += was_quiet(watcher)
        return quiet

    consumers = (consume(shop, stream, lambda message: message.ack()) for stream in STREAMS)
    async with writing(shop, STREAMS, 3) as written, in_background(come_and_go(), *consumers):
        quiet = await asyncio.gather(*map(quiet_polls_in_40, sources))

    print(f"quiet polls, of 40: {quiet}")
    assert min(quiet) >= 20
    assert watchers_made >= 40
    assert min(map(len, written.values())) >= 500


async def test_step_downs_of_consumers_between_quiet_polls_count_once_and_apply_is_excused(lab):
    cluster, shop, sources = await populated(lab)
    await meta_leader_among(await lab.client(cluster, "sys"), cluster, ["n1", "n2"])
    watchers = [lab.watch(targets, quiet_polls="always") for targets in sources]
    for stream in STREAMS:
        await shop.lead_from("n1", stream)
        await shop.lead_from("n0", stream, "c")
    for watcher in watchers:
        await until_first_quiet_poll(watcher)

    drain = await run_cli(
        "apply", *sources[1], f"--account=SHOP={cluster[0].client_url('shop')}", "--drain=n0", "--yes"
    )

    assert drain.code == 0, drain
    for watcher in watchers:
        await watcher.until(
            lambda scrape: scrape.value("server_leaders", server_name="n0", kind="consumer") == 0
        )
        await until_first_quiet_poll(watcher)
        assert watcher.scrape.elections["consumer"] == len(STREAMS)
        batches = watcher.monitor.reader.latest.history.recent_elections
        assert sum(own.announced for own in batches if own.scope.kind == "consumer") == len(STREAMS)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_a_consumers_copy_that_cannot_write_is_reported_within_75_seconds(lab):
    cluster, shop, sources = await populated(lab)
    await shop.lead_from("n0", "A", "c")
    await publish(shop, "A", 5, size=1)
    exporters = [lab.daemon(*targets, env=ALWAYS) for targets in sources]

    async def has_polled_quietly():
        reports = [await exporter.json("/api/report") for exporter in exporters]
        return all(report["consumers_taken_at"] != report["taken_at"] for report in reports)

    await asyncio.gather(*(exporter.until_ready() for exporter in exporters))
    await eventually(has_polled_quietly, "a quiet poll")
    # Redeliveries grow the consumer's Raft log, and no file of its stream.
    damage.fail_writes_beyond(cluster.named("n2"), 100_000)
    began = time.monotonic()

    async def seconds_until_reported(exporter):
        await exporter.until(lambda scrape: scrape.findings("group_degraded", "stream", "kind"))
        assert (await exporter.scrape()).findings("group_degraded", "stream", "kind") == {("A", "consumer")}
        return time.monotonic() - began

    async with in_background(consume(shop, "A", lambda message: message.nak())):
        seconds = await asyncio.gather(*map(seconds_until_reported, exporters))

    print(f"reported after {seconds}")
    assert max(seconds) <= 75

"""`roll` upgrades a cluster that has every kind of traffic, and queues whose workers are behind."""

import asyncio
import contextlib
import itertools
import random

import nats.errors
import pytest

from tests.support.balancing import accounts
from tests.support.busy import busy
from tests.support.exporter import run_cli
from tests.support.programs import server_program
from tests.support.rolling import LAME_DUCK, Operator
from tests.support.workload import publish

BACKLOG = 300


async def add_jobs(client, acknowledged):
    for number in itertools.count():
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            body = str(number).encode()
            if b'"error"' not in (await client.request("JOBS", body, timeout=2)).data:
                acknowledged.add(body)
        await asyncio.sleep(0.02)


async def work_out_of_order(subscription, done):
    """Keeps the backlog, and leaves some of each batch for later."""
    chance = random.Random(1)
    while True:
        with contextlib.suppress(TimeoutError, nats.errors.Error, nats.js.errors.Error):
            async with asyncio.timeout(10):
                if (await subscription.consumer_info()).num_pending > BACKLOG:
                    for message in await subscription.fetch(20, timeout=0.5):
                        done.add(message.data)
                        await (message.nak(delay=1) if chance.random() < 0.2 else message.ack())
        await asyncio.sleep(0.05)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("version", "upgrade"), [("2.10", "newest"), ("2.10", "2.11"), ("2.11", "2.12"), ("2.12", "newest")]
)
async def test_it_needs_no_help_and_every_job_is_delivered(lab, upgrade):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings |= LAME_DUCK
    operator = await Operator.of(lab, cluster, server_program(upgrade))
    await lab.start(cluster)
    shop, acknowledged, done = await lab.client(cluster), set(), set()
    await shop.add_stream("JOBS", retention="workqueue")
    await shop.add_consumer("JOBS", "worker", ack_wait=2 * 10**9)
    await publish(shop, "JOBS", BACKLOG, size=10)
    subscription = await shop.client.jetstream().pull_subscribe_bind("worker", "JOBS")
    work = asyncio.gather(add_jobs(shop.client, acknowledged), work_out_of_order(subscription, done))
    lab.stack.callback(work.cancel)
    # A restart empties the first, and an upgrade stops the second.
    accepted = ("--accept=BANK/MEMORY1", "--accept=BANK/MEMORY2")

    async with busy(await lab.client(cluster, "bank")):
        arguments = ("--yes", *cluster.urls, *accounts(cluster, "shop", "bank"), *accepted, "--wait=2m")
        result = await run_cli("roll", "--restart", operator.command, *arguments)

    assert (result.code, sorted(operator.asked)) == (0, cluster.names), result.out
    print(result.out)
    work.cancel()
    async with asyncio.timeout(120):
        while not done.issuperset(acknowledged):
            with contextlib.suppress(TimeoutError):
                for message in await subscription.fetch(200, timeout=1):
                    done.add(message.data)
                    await message.ack()

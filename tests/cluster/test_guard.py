"""The webhook's answers about real servers, tested by stopping them."""

import asyncio
import signal

import pytest

from nats_balance.demo.servers import eventually
from tests.support.busy import busy
from tests.support.damage import freeze, thaw
from tests.support.health import health_error
from tests.support.ledger import Ledger
from tests.support.programs import both_versions
from tests.support.reviews import Webhook, deletion, eviction
from tests.support.rolling import LAME_DUCK, QUICK, stop_gently

pytestmark = pytest.mark.lengthy


async def guard_of(lab, cluster, *flags):
    daemon = lab.daemon(*cluster.urls, *flags, subcommand="guard", env=QUICK)
    return daemon, await Webhook(daemon.url).until_ready()


@both_versions
async def test_stopping_each_server_at_its_yes_never_has_two_away_and_loses_nothing(lab):
    cluster = lab.servers(5, prefix="nats-")
    for server in cluster:
        server.settings |= LAME_DUCK
    shop = await lab.client(await lab.start(cluster))
    streams = {"R3": {}, "QUEUE": {"retention": "workqueue"}, "MEMORY": {"storage": "memory"}}
    for name, config in streams.items():
        await shop.add_stream(name, **config)
    ledger = Ledger(shop, streams)
    await ledger.add_consumers()
    daemon, guard = await guard_of(lab, cluster)

    async def restart_when_allowed(server):
        await guard.until(eviction(server.name))
        for other in cluster.without(server.name):
            assert other.running
            assert await health_error(other) == ""
        await stop_gently(server)
        server.start()

    async with ledger.under_load():
        await asyncio.gather(*map(restart_when_allowed, cluster))
        await ledger.until_all_work()

    assert await ledger.lost() == []
    daemon.process.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(daemon.process.wait) == 0


@pytest.mark.parametrize("fault", ["killed", "frozen"])
async def test_while_a_server_is_down_only_its_own_pod_may_go(lab, fault):
    cluster = await lab.cluster(5, prefix="nats-")
    _, guard = await guard_of(lab, cluster)
    down, other = cluster[4], cluster[0]
    down.kill() if fault == "killed" else freeze(down)

    assert not (await guard.ask(deletion(other.name))).allowed
    await guard.until(eviction(down.name))
    await guard.until(deletion(other.name), f"already without {down.name}")

    down.start() if fault == "killed" else thaw(down)
    await guard.until(deletion(other.name))


@both_versions
async def test_a_busy_and_healthy_cluster_gets_a_yes_each_time(lab):
    cluster = await lab.cluster(3, prefix="nats-")
    async with busy(await lab.client(cluster)):
        await lab.watch(cluster.urls).until_healthy()
        _, guard = await guard_of(lab, cluster, "--accept=SHOP/MEMORY1")
        answers = [
            await guard.ask(eviction(name, dryRun=True), "?timeout=30s") for name in cluster.names * 10
        ]

    assert [answer.reason for answer in answers if not answer.allowed] == []


async def test_a_server_that_came_back_without_its_cluster_may_go_again(lab):
    cluster = await lab.cluster(3, prefix="nats-")
    _, guard = await guard_of(lab, cluster)
    broken = cluster[2]
    await guard.until(deletion(broken.name))
    await asyncio.to_thread(broken.stop)
    del broken.settings["cluster"]
    broken.start()
    await eventually(lambda: broken.get("healthz"), "it to run alone")

    await guard.until(deletion(broken.name))
    assert not (await guard.ask(deletion("nats-1"))).allowed

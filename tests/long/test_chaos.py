"""Our election counts against the servers' own advisories, through a seeded series of faults."""

import asyncio
import random
import signal

from nats_balance.demo.servers import until_formed
from tests.support.partition import Network
from tests.support.witness import announced_elections

STREAMS = [f"S{number}" for number in range(8)]


async def test_counts_stay_near_the_advisories(lab, request):
    cluster = lab.servers(5)
    network = await Network.between(lab, cluster)
    await lab.start(cluster)
    shop = await lab.client(cluster)
    for stream in STREAMS:
        await shop.add_stream(stream)
        await shop.add_consumer(stream, "c")
    watchers = {
        "HTTP": lab.watch(cluster.urls, timeout=2),
        "system account": lab.watch([cluster[0].client_url("sys")], timeout=2),
    }
    announced = await announced_elections(lab, cluster)
    for watcher in watchers.values():
        await watcher.until_healthy()
    announced.clear()

    async def keep_polling(watcher):
        while not calm.is_set():
            await watcher.poll()
            await asyncio.sleep(1)

    async def step_downs(_victim):
        for _ in range(6):
            await shop.step_down(chance.choice(STREAMS), chance.choice(("", "c")))

    async def restart(victim):
        await asyncio.to_thread(victim.stop)
        victim.start()

    def outage(begin, end):
        async def fault(victim):
            begin(victim)
            # The length of the fault itself: from under Raft's 10 s of patience to well over it.
            await asyncio.sleep(chance.uniform(5, 25))
            end(victim)

        return fault

    faults = [
        step_downs,
        restart,
        outage(lambda server: server.kill(), lambda server: server.start()),
        outage(lambda server: server.send(signal.SIGSTOP), lambda server: server.send(signal.SIGCONT)),
        outage(lambda server: network.isolate(server.name), lambda _: network.heal()),
    ]
    chance, calm, observer = (
        random.Random(request.config.getoption("--chaos-seed")),
        asyncio.Event(),
        lab.watch(cluster.urls),
    )
    polling = asyncio.gather(*map(keep_polling, watchers.values()))
    for fault in chance.sample(faults, len(faults)):
        await fault(chance.choice(cluster))
        await until_formed(cluster)
        await observer.until_healthy()
    calm.set()
    await polling
    for watcher in watchers.values():
        await watcher.until_healthy()

    counted = {name: sum((await watcher.poll()).elections.values()) for name, watcher in watchers.items()}
    print(f"\nadvisories {len(announced)}, counted {counted}")
    assert len(announced) >= 10
    assert counted["system account"] == len(announced)
    # The bounds that docs/testing.md gives.
    assert 0.9 * len(announced) <= counted["HTTP"] <= 1.2 * len(announced)

"""Election storms on real clusters, watched by real exporters at the default interval."""

import asyncio
import random
import signal
import time
from datetime import datetime

import pytest

from nats_balance.demo.servers import until_formed
from tests.support.lab import Cluster, link_by_gateways
from tests.support.partition import Network
from tests.support.witness import announced_elections

STREAMS = [f"S{number}" for number in range(12)]
FAULTS = 6


async def stage(lab, size, seed):
    cluster = lab.servers(size)
    network = await Network.between(lab, cluster)
    await lab.start(cluster)
    chance = random.Random(f"{seed} {size}")
    victim = chance.choice(cluster)
    others = cluster.without(victim.name)
    shop = await lab.client(others)
    for stream in STREAMS:
        await shop.add_stream(stream)
        await shop.add_consumer(stream, "c")
    # Chance alone could leave it with nothing to lose.
    for stream in STREAMS[::2]:
        if victim.name in [peer["name"] for peer in (await shop.group(stream))["replicas"]]:
            await shop.lead_from(victim.name, stream)
    announced = await announced_elections(lab, cluster)
    exporters = {
        "HTTP": lab.daemon(*cluster.urls),
        "system account": lab.daemon(others[0].client_url("sys")),
        "system account through the victim": lab.daemon(victim.client_url("sys")),
    }
    for exporter in exporters.values():
        await exporter.until(lambda scrape: len(scrape.select("server_response_seconds")) == size)
    announced.clear()
    return cluster, network, victim, chance, exporters, announced


async def storm(cluster, victim, chance, exporters, begin, end):
    """Gives each fault's start and length. All along, nobody else is named and a warning stays."""
    faults, warned = [], set()

    async def watch():
        while True:
            for name, exporter in exporters.items():
                findings = await exporter.findings("frequent_elections")
                assert findings or name not in warned, f"{name} took its warning back"
                if findings:
                    warned.add(name)
                assert {each for finding in findings for each in finding.get("suspects", ())} <= {victim.name}
                for other in cluster.without(victim.name).names:
                    assert not any(other in finding["message"] for finding in findings), findings
            await asyncio.sleep(1)

    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch())
        for _ in range(FAULTS):
            began = time.time()
            begin()
            # The lengths of the fault and of the calm after it are the input of this test.
            await asyncio.sleep(chance.uniform(6, 12))
            end()
            faults.append((began, time.time() - began))
            await until_formed(cluster)
            await asyncio.sleep(chance.uniform(5, 15))
        await until_formed(cluster)
        await asyncio.gather(*(exporter.next_polls(2) for exporter in exporters.values()))
        watching.cancel()
    return faults


async def assert_named(cluster, victim, exporters, announced, evidence):
    counted = {name: sum((await each.scrape()).elections.values()) for name, each in exporters.items()}
    print(f"\n{len(cluster)} servers, {evidence}: advisories {len(announced)}, counted {counted}")
    for name, exporter in exporters.items():
        findings = [f for f in await exporter.findings("frequent_elections") if f["kind"] == "stream"]
        assert [finding.get("suspects") for finding in findings] == [[victim.name]], (name, findings)
        assert f"{victim.name}, which {evidence}" in findings[0]["message"]
        assert "stopped" not in findings[0]["message"], name
        assert await exporter.events("server_stop") == [], name
        assert (await exporter.scrape()).select("internal_errors_total") == []
    # The bounds that docs/testing.md gives.
    assert counted["HTTP"] == pytest.approx(len(announced), rel=0.1)


def only(victim, cluster, number):
    return dict.fromkeys(cluster.names, 0) | {victim.name: number}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("size", [3, 5])
async def test_a_server_that_keeps_freezing(lab, request, size):
    cluster, _, victim, chance, exporters, announced = await stage(
        lab, size, request.config.getoption("--chaos-seed")
    )

    faults = await storm(
        cluster,
        victim,
        chance,
        exporters,
        lambda: victim.send(signal.SIGSTOP),
        lambda: victim.send(signal.SIGCONT),
    )

    for name, exporter in exporters.items():
        scrape, stalls = await exporter.scrape(), await exporter.events("stall")
        assert scrape.by_server("server_stalls_total") == only(victim, cluster, FAULTS), (
            name,
            faults,
            stalls,
        )
        assert scrape.by_server("server_isolations_total") == only(victim, cluster, 0), name
        assert scrape.findings("server_stalled", "server_name") == {victim.name}
        for stall, (began, length) in zip(stalls, faults, strict=True):
            assert datetime.fromisoformat(stall["time"]).timestamp() == pytest.approx(began, abs=2), name
            assert stall["seconds"] == pytest.approx(length, abs=2.5), name
    await assert_named(cluster, victim, exporters, announced, "stalled")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("size", [3, 5])
async def test_a_server_that_keeps_losing_its_peers(lab, request, size):
    cluster, network, victim, chance, exporters, announced = await stage(
        lab, size, request.config.getoption("--chaos-seed")
    )

    await storm(cluster, victim, chance, exporters, lambda: network.isolate(victim.name), network.heal)

    for name, exporter in exporters.items():
        scrape = await exporter.scrape()
        assert scrape.by_server("server_isolations_total") == only(victim, cluster, FAULTS), name
        assert scrape.by_server("server_stalls_total") == only(victim, cluster, 0), name
    await assert_named(cluster, victim, exporters, announced, "was cut off")


@pytest.mark.parametrize("west", [2, 3])
async def test_in_a_supercluster_a_stalled_relay_incriminates_no_neighbour(lab, west):
    clusters = {"east": lab.servers(3, "east", "e"), "west": lab.servers(west, "west", "w")}
    link_by_gateways(lab, clusters)
    everyone = await lab.start(Cluster([*clusters["east"], *clusters["west"]]))
    entry = everyone.named(await everyone.meta_leader())
    (gateway,) = (await entry.get("gatewayz"))["outbound_gateways"].values()
    by_id = {(await server.get("varz"))["server_id"]: server for server in everyone}
    victim = by_id[gateway["connection"]["name"]]
    exporters = [lab.daemon(*urls, "--interval", "3s") for urls in (everyone.urls, [entry.client_url("sys")])]
    for exporter in exporters:
        await exporter.until(lambda scrape: len(scrape.select("server_response_seconds")) == len(everyone))

    for _ in range(3):
        victim.send(signal.SIGSTOP)
        await asyncio.sleep(7)
        victim.send(signal.SIGCONT)
        await until_formed(everyone)
        await asyncio.gather(*(exporter.next_polls(3) for exporter in exporters))

    for exporter in exporters:
        scrape = await exporter.scrape()
        assert scrape.by_server("server_stalls_total") == only(victim, everyone, 3)
        assert scrape.by_server("server_isolations_total") == only(victim, everyone, 0)
        assert scrape.by_server("server_election_suspect").keys() <= {victim.name}

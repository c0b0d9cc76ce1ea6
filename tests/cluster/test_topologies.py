import signal

import pytest

from nats_balance.demo.servers import join
from tests.support.exporter import run_cli
from tests.support.lab import Cluster, link_by_gateways
from tests.support.programs import need
from tests.support.workload import ask_the_api, leaders, publish


@pytest.mark.core
async def test_a_standalone_server(lab):
    server = lab.server("solo")
    del server.settings["server_name"]
    server.settings["jetstream"]["max_memory_store"] = 100_000
    await lab.start([server])
    shop = await lab.client([server])
    await shop.add_stream("S", replicas=1, storage="memory")
    await shop.add_consumer("S", "c")
    await publish(shop, "S", 90)
    watcher = lab.watch([server.monitor_url])

    scrape = await watcher.poll()
    assert scrape.statuses == {
        "storage_pressure": "warning",
        "stream_unavailable": "ok",
        "server_unreachable": "ok",
        "jetstream_disabled": "ok",
        "asset_not_running": "ok",
        "sequence_regressed": "ok",
        "mirror_stalled": "ok",
        "account_pressure": "ok",
        "placement_headroom": "ok",
        "stream_not_listening": "ok",
    }
    assert scrape.by("kind", "server_replicas") == {"stream": 1, "consumer": 1}
    assert not scrape.select("meta_peers") + scrape.select("elections_total")

    server.stop()
    await lab.start([server])
    assert (await watcher.poll()).by_server("server_up") == scrape.by_server("server_up")


async def test_mixed_versions_and_a_core_only_server(lab):
    cluster = lab.servers(4)
    cluster[0].program, cluster[1].program = need("nats-server-2.9"), need("nats-server-2.10")
    core = cluster.pop()
    del core.settings["jetstream"]
    join("east", cluster)
    await lab.start(cluster)
    core.start()
    shop = await lab.client(cluster[1:])
    for stream in "ABC":
        await shop.add_stream(stream)
    watcher = lab.watch([*cluster.urls, core.monitor_url])
    await watcher.until(lambda scrape: scrape.value("server_up", server_name=core.name))
    scrape = await watcher.until_healthy()

    led = leaders(await ask_the_api(SHOP=shop), "stream")
    assert scrape.by_server("server_leaders", kind="stream") == {name: led[name] for name in cluster.names}
    assert scrape.by_server("server_replica_skew_ratio", kind="stream") == dict.fromkeys(cluster.names, 1)
    assert {check: status for check, status in scrape.statuses.items() if status != "ok"} == {
        "version_mixed": "info"
    }
    assert scrape.value("election_method_info", kind="stream", method="mixed") == 1
    for done in range(1, 5):
        await shop.step_down("A")
        await watcher.until(lambda scrape, done=done: scrape.elections["stream"] >= done)
        assert (await watcher.poll()).elections["stream"] == done


async def test_three_servers_become_five_and_three_again(lab):
    five = lab.servers(5)
    three = Cluster(five[:3])
    join("east", three)
    await lab.start(three)
    system = await lab.client(three, "sys")
    watchers = lab.watch(five.urls), lab.watch([three[0].client_url("sys")])

    async def expect(cluster):
        for watcher in watchers:
            await watcher.until(
                lambda s: s.value("meta_peers_healthy") == len(cluster) == len(s.select("server_up"))
            )
            assert watcher.scrape.by_server("server_storage_skew_ratio", storage="file") == dict.fromkeys(
                cluster.names, 1
            )

    await expect(three)
    for server in five[3:]:
        server.start()
    await expect(five)
    for size, server in ((4, five[3]), (3, five[4])):
        await system.insist("SERVER.REMOVE", {"peer": server.name})
        scrape = await watchers[0].until(lambda s, size=size: s.value("meta_peers") == size)
        assert scrape.status("jetstream_disabled") == "ok"
        server.kill()
    await expect(three)


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_a_member_with_jetstream_off_is_not_shown_as_empty(lab):
    cluster = await lab.cluster()
    off = cluster.without(await cluster.meta_leader())[0]
    # A client keeps the draining server alive.
    await lab.client([off])
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    off.send(signal.SIGUSR2)

    scrape = await watcher.until(lambda s: s.status("jetstream_disabled") == "critical")
    assert scrape.findings("jetstream_disabled", "server_name") == {off.name}
    assert scrape.value("server_up", server_name=off.name) == 1
    assert off.name not in scrape.by_server("server_storage_bytes")
    assert scrape.status("storage_skew") == "unknown"


async def test_a_supercluster_has_one_meta_group_and_balance_per_cluster(lab):
    clusters = {"east": lab.servers(3, "east", "e"), "west": lab.servers(2, "west", "w")}
    link_by_gateways(lab, clusters)
    everyone = await lab.start(Cluster([*clusters["east"], *clusters["west"]]))
    shop = await lab.client(clusters["east"])
    for number in range(4):
        await shop.add_stream(f"E{number}", placement={"cluster": "east"})
    await shop.add_stream("W", replicas=2, placement={"cluster": "west"})
    watchers = lab.watch(everyone.urls), lab.watch([everyone[0].client_url("sys")])
    for watcher in watchers:
        scrape = await watcher.until_healthy()
        assert scrape.value("meta_peers") == 5
        assert scrape.by_server("server_replica_skew_ratio", kind="stream") == dict.fromkeys(
            everyone.names, 1
        )
        assert scrape.by("nats_cluster", "server_leader_fair_share_ratio", kind="stream") == pytest.approx(
            {"east": 1 / 3, "west": 1 / 2}
        )

    await shop.step_down("W")
    for watcher in watchers:
        await watcher.until(
            lambda s: s.by("nats_cluster", "elections_total", kind="stream") == {"east": 0, "west": 1}
        )
    assert [watcher.scrape.status("route_missing") for watcher in watchers] == ["ok", "ok"]
    clusters["west"][0].kill()
    scrape = await watchers[0].poll()
    assert [scrape.status("replica_imbalance", nats_cluster=name) for name in clusters] == ["ok", "unknown"]


async def test_two_clusters_without_a_gateway(lab):
    clusters = {"east": lab.servers(2, "east", "e"), "west": lab.servers(2, "west", "w")}
    everyone = Cluster([*clusters["east"], *clusters["west"]])
    link_by_gateways(lab, clusters)
    await lab.start(everyone)
    watcher = lab.watch(everyone.urls)
    await watcher.until(lambda scrape: scrape.status("route_missing") == "ok")

    for server in clusters["west"]:
        server.stop()
        # Nobody knows the new port, and the advertised one is dead.
        server.settings["gateway"] |= {
            "listen": f"127.0.0.1:{lab.ports.take()}",
            "advertise": f"127.0.0.1:{lab.ports.take()}",
        }
    for server in clusters["west"]:
        server.start()

    await watcher.until(lambda _: "e0 has no gateway to w0 and w1" in watcher.messages("route_missing"))


async def test_a_hub_and_a_leaf_domain_have_a_meta_group_each(lab):
    hub, leaf = lab.servers(3, "hub", "h"), lab.servers(3, "leaf", "l")
    ports = [lab.ports.take() for _ in hub]
    for server, port in zip(hub, ports, strict=True):
        server.settings["leafnodes"] = {"listen": f"127.0.0.1:{port}"}
        server.settings["jetstream"]["domain"] = "hub"
    for server in leaf:
        server.settings["leafnodes"] = {
            "remotes": [{"url": f"nats://sys:sys@127.0.0.1:{ports[0]}", "account": "SYS"}]
        }
        server.settings["jetstream"]["domain"] = "edge"
    clients = {}
    for domain, cluster in (("hub", hub), ("edge", leaf)):
        await lab.start(cluster)
        clients[domain] = await lab.client(cluster)
        await clients[domain].add_stream("SAME_NAME")
    watchers = lab.watch(hub.urls + leaf.urls), lab.watch([hub[0].client_url("sys")])
    for watcher in watchers:
        await watcher.until(lambda s: s.by("domain", "meta_peers_healthy") == {"hub": 3, "edge": 3})
        await watcher.until(
            lambda s: s.by("domain", "groups", kind="stream", state="healthy") == {"hub": 1, "edge": 1}
        )

    await clients["edge"].step_down("SAME_NAME")

    for watcher in watchers:
        await watcher.until(
            lambda s: s.by("domain", "elections_total", kind="stream") == {"hub": 0, "edge": 1}
        )
        await watcher.until(lambda _, w=watcher: w.report["status"] == "ok")


@pytest.mark.parametrize("second_prefix", ["n", "other"])
async def test_unrelated_systems_are_named_as_such_and_are_no_split_brain(lab, second_prefix):
    first, second = lab.servers(3), lab.servers(3, "west", second_prefix)
    for cluster in (first, second):
        await lab.start(cluster)
    watcher = lab.watch(first.urls + second.urls)

    for _ in range(3):
        assert set((await watcher.poll()).statuses.values()) == {"unknown"}
    result = await run_cli("check", *first.urls, *second.urls)
    assert result.code == 3
    assert "unrelated systems" in result.out

    for server in second:
        server.kill()
        server.settings["jetstream"]["domain"] = "west"
    await lab.start(second)
    scrape = await watcher.until(lambda _: watcher.report["status"] == "ok")
    assert scrape.by("domain", "meta_peers") == {"": 3, "west": 3}

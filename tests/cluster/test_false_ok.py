"""Situations in which something is lost or stopped, although every group that is listed looks well."""

import asyncio
import shutil

import pytest

from nats_balance.demo.damage import stream_folder
from nats_balance.demo.servers import until_admitted, until_formed
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.programs import both_versions
from tests.support.workload import fetch, publish, unreadable, until_established

ON_N1 = {"replicas": 1, "placement": {"tags": ["is:n1"]}}


def check(*targets):
    return run_cli("check", "--json", *targets)


@pytest.mark.parametrize("version", ["2.9", "2.10"])
async def test_a_stream_that_no_server_loads_is_critical_until_the_limit_is_raised(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("BIG", max_bytes=2**29)
    await publish(shop, "BIG", 3)
    await until_established(shop, "BIG")

    def restart_all(limit):
        for server in cluster:
            server.stop()
            server.settings["jetstream"]["max_file_store"] = limit
        for server in cluster:
            server.start()

    restart_all(2**28)
    await lab.watch(cluster.urls).until(lambda scrape: scrape.status("asset_not_running") == "critical")

    for report in await asyncio.gather(check(*cluster.urls), check(cluster[0].client_url("sys"))):
        assert (report.code, report.findings("asset_not_running", "stream", "severity")) == (
            2,
            {("BIG", "critical")},
        )
    restart_all(2**30)
    assert await unreadable(shop, "BIG", (1, 2, 3)) == []


@both_versions
async def test_an_r1_stream_whose_server_returns_without_its_account_stays_critical(lab):
    cluster = await lab.cluster()
    bank = await lab.client(cluster[:1], "bank")
    await bank.add_stream("ONE", **ON_N1)
    await publish(bank, "ONE", 3)
    await until_established(bank, "ONE")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()
    cluster[1].stop()
    await watcher.until(lambda scrape: scrape.findings("stream_unavailable", "stream") == {"ONE"})

    del cluster[1].settings["accounts"]["BANK"]["jetstream"]
    cluster[1].start()

    def found_again(scrape):
        assert watcher.report["status"] not in ("ok", "info")
        return scrape.findings("asset_not_running", "stream", "server_name", "severity") == {
            ("ONE", "n1", "critical")
        }

    await watcher.until(found_again)
    cluster[1].stop()
    cluster[1].settings["accounts"]["BANK"]["jetstream"] = "enabled"
    cluster[1].start()
    await watcher.until(lambda _: watcher.report["status"] == "ok")
    assert await unreadable(bank, "ONE", (1, 2, 3)) == []


@both_versions
async def test_a_server_that_returns_empty_has_regressed_its_r1_stream(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("ONE", **ON_N1)
    await shop.add_stream("CACHE", storage="memory", **ON_N1)
    await shop.add_stream("THREE")
    for stream in ("ONE", "CACHE", "THREE"):
        await publish(shop, stream, 200, size=10)
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    cluster[1].stop()
    damage.wipe(cluster[1])
    cluster[1].start()
    await until_admitted(cluster)

    expected = {("ONE", "n1", "warning"), ("CACHE", "n1", "info")}
    await watcher.until(
        lambda s: s.findings("sequence_regressed", "stream", "server_name", "severity") == expected
    )
    assert "from sequence 200 to 0" in watcher.messages("sequence_regressed")
    assert (await watcher.until_healthy()).findings("sequence_regressed", "stream") == {"ONE", "CACHE"}


@pytest.mark.parametrize("version", ["2.10"])
@pytest.mark.parametrize("is_watched_while_down", [False, True])
async def test_a_repeated_create_does_not_hide_the_loss_of_an_r1_stream(lab, is_watched_while_down):
    cluster = await lab.cluster()
    shop, server = await lab.client(cluster[:1]), cluster[1]
    for stream in ("REPEATED", "MADE_AGAIN"):
        await shop.add_stream(stream, **ON_N1)
        await publish(shop, stream, 5)
    # As a client does at each start.
    await shop.add_stream("REPEATED", **ON_N1)
    created = (await damage.own_copy(server, "REPEATED"))["created"]
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    await shop.insist("STREAM.DELETE.MADE_AGAIN")
    await shop.add_stream("MADE_AGAIN", **ON_N1)
    server.stop()
    if is_watched_while_down:
        await watcher.until(lambda scrape: scrape.value("meta_peers_healthy") == 2)
    damage.wipe(server)
    server.start()
    for stream in ("REPEATED", "MADE_AGAIN"):
        await damage.until_copies_hold([server], stream, 0)

    assert (await damage.own_copy(server, "REPEATED"))["created"] != created
    assert (await watcher.until_healthy()).findings("sequence_regressed", "stream") == {"REPEATED"}


async def test_giving_a_server_its_old_store_back_returns_its_r1_stream(lab):
    cluster = await lab.cluster()
    shop, server = await lab.client(cluster[:1]), cluster[1]
    await shop.add_stream("ONE", **ON_N1)
    await publish(shop, "ONE", 20)
    server.stop()
    old = (server.folder / "jetstream").rename(server.folder / "old")
    server.start()
    await damage.until_copies_hold([server], "ONE", 0)

    server.stop()
    damage.wipe(server)
    old.rename(server.folder / "jetstream")
    server.start()

    assert await unreadable(shop, "ONE", range(1, 21)) == []


@pytest.mark.parametrize("version", ["2.10"])
async def test_a_consumer_beyond_its_streams_end_is_found_and_making_it_again_mends_it(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("ONE", **ON_N1)
    await shop.add_consumer("ONE", "c")
    await publish(shop, "ONE", 30)
    subscription = await shop.client.jetstream().pull_subscribe_bind("c", "ONE")
    for message in await fetch(subscription, 30):
        await message.ack_sync(timeout=30)

    cluster[1].stop()
    shutil.rmtree(stream_folder(cluster[1], "ONE") / "msgs")
    cluster[1].start()
    await until_formed(cluster)
    await publish(shop, "ONE", 2)

    report = await check(*cluster.urls)
    assert report.findings("sequence_regressed", "stream", "kind") == {("ONE", "consumer")}
    assert "sequence 30, and the stream ends at 2" in report.json["headline"]
    await shop.insist("CONSUMER.DELETE.ONE.c")
    await shop.add_consumer("ONE", "c")
    assert len(await fetch(subscription, 2)) == 2
    assert (await check(*cluster.urls)).check("sequence_regressed")["status"] == "ok"


async def test_the_r1_streams_of_a_dead_server_are_unknown_unless_their_owner_lists_them(lab):
    cluster = await lab.cluster()
    shop, bank = await lab.client(cluster[:1]), await lab.client(cluster[:1], "bank")
    for stream in "ABC":
        await shop.add_stream(stream, **ON_N1)
    await shop.add_stream("ELSEWHERE")
    await bank.add_stream("LEDGER")
    cluster[1].stop()
    await lab.watch(cluster.urls).until(lambda scrape: scrape.value("meta_peers_healthy") == 2)

    blind, owner, mixed_up = await asyncio.gather(
        check(*cluster.urls),
        check(*cluster.urls, f"--account=SHOP={cluster[0].client_url('shop')}"),
        check(*cluster.urls, f"--account=BANK={cluster[0].client_url('shop')}"),
    )

    assert (
        blind.check("stream_unavailable")["status"]
        == mixed_up.check("stream_unavailable")["status"]
        == "unknown"
    )
    assert "R1 streams on n1" in blind.check("stream_unavailable")["unknown"][0]
    assert owner.findings("stream_unavailable", "account", "stream") == {("SHOP", stream) for stream in "ABC"}
    assert "belong to another account" in mixed_up.json["notices"][0]


@pytest.mark.parametrize("role", ["follower", "leader"])
async def test_a_crash_is_never_called_the_exporters_own_fault(lab, role):
    cluster = await lab.cluster(5)
    leader = await cluster.meta_leader()
    victim = cluster.named(leader) if role == "leader" else cluster.without(leader)[0]
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    victim.kill()
    said = set()

    def confirmed(scrape):
        said.add(watcher.messages("server_unreachable"))
        assert (scrape.value("meta_peers_healthy"), scrape.value("meta_fault_tolerance")) in (
            (None, None),
            (4, 1),
        )
        return scrape.value("meta_peers_healthy")

    await watcher.until(confirmed)
    assert not any("only the exporter" in message for message in said)
    assert role == "leader" or any("not yet confirmed" in message for message in said)


async def test_a_stream_that_starts_above_2_to_the_63_is_read(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("HIGH", first_seq=2**63 + 5)
    await publish(shop, "HIGH", 2)
    file = lab.folder / "saved.json"

    assert (await run_cli("snapshot", "-o", file, *cluster.urls)).code == 0

    report = await check("--from", file)
    assert (report.code, [row["kinds"]["stream"]["replicas"] for row in report.json["servers"]]) == (
        0,
        [1, 1, 1],
    )


@both_versions
async def test_mirrors_and_sources_that_have_stopped_are_found_and_mended(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    for origin in ("GONE", "AGAIN", "WELL"):
        await shop.add_stream(origin)
        await publish(shop, origin, 20, size=10)
        await shop.add_stream(f"OF_{origin}", subjects=None, mirror={"name": origin})
        await damage.until_copies_hold(cluster, f"OF_{origin}", 20, 20, 20)
    await shop.add_stream("SOURCED", subjects=None, sources=[{"name": "WELL"}, {"name": "LATER"}])
    await shop.add_stream("FAR", subjects=None, mirror={"name": "X", "external": {"api": "$JS.nowhere.API"}})
    watcher = lab.watch(cluster.urls)

    await shop.insist("STREAM.DELETE.GONE")
    await shop.insist("STREAM.DELETE.AGAIN")
    await shop.add_stream("AGAIN")
    await publish(shop, "AGAIN", 3, size=10)

    stalled = {"OF_GONE", "OF_AGAIN", "SOURCED", "FAR"}
    await watcher.until(lambda scrape: scrape.findings("mirror_stalled", "stream") == stalled)
    assert (await check(*cluster.urls)).findings("mirror_stalled", "stream") == {(name,) for name in stalled}

    # The runbook's repairs.
    await shop.add_stream("LATER")
    await shop.insist("STREAM.DELETE.OF_AGAIN")
    await shop.add_stream("OF_AGAIN", subjects=None, mirror={"name": "AGAIN"})
    await damage.until_copies_hold(cluster, "OF_AGAIN", 3, 3, 3)
    await watcher.until(lambda scrape: scrape.findings("mirror_stalled", "stream") == {"OF_GONE", "FAR"})


async def test_routes_that_are_listed_twice_are_named_as_the_cause(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["cluster"]["routes"] = [
            f"nats://{host}:{peer.route_port}" for peer in cluster for host in ("127.0.0.1", "localhost")
        ]
        server.start()
    watcher = lab.watch(cluster.urls)
    await watcher.until(lambda _: "Every connected server answers" in watcher.messages("meta_no_leader"))

    result = await run_cli("check", *cluster.urls)

    assert (result.code, "route list" in result.out) == (2, True)
    assert "--discover" not in result.out
    assert "Add or remove one server" not in result.out


@both_versions
async def test_a_server_that_takes_a_name_in_use_is_a_conflict_and_not_another_system(lab):
    cluster = await lab.cluster()
    namesake = lab.server("n2", subfolder="again")
    namesake.settings["cluster"] = cluster[0].settings["cluster"] | {
        "listen": f"127.0.0.1:{namesake.route_port}"
    }
    namesake.start()
    urls = [*cluster.urls, namesake.monitor_url]
    watchers = lab.watch(urls), lab.watch([cluster[0].client_url("sys")])

    for watcher in watchers:
        await watcher.until(
            lambda s: s.findings("server_name_conflict", "server_name", "severity") == {("n2", "critical")}
        )
        assert "named n2" in watcher.report["headline"]
        assert "unrelated" not in str(watcher.report)
    assert (await run_cli("can-restart", "--server", "n0", *urls)).code != 0

    namesake.kill()
    await watchers[0].until(
        lambda scrape: scrape.status("server_name_conflict") == "ok" == scrape.status("meta_peer_lost")
    )


async def test_a_removed_server_that_answers_is_no_member(lab):
    cluster = await lab.cluster(4)
    removed = cluster.without(await cluster.meta_leader())[0]
    system = await lab.client(cluster.without(removed.name), "sys")
    removed.stop()
    await system.insist("SERVER.REMOVE", {"peer": removed.name})
    removed.start()
    watcher = lab.watch(cluster.urls)

    scrape = await watcher.until(lambda _: "is not a member" in watcher.messages("server_unreachable"))

    assert scrape.findings("server_unreachable", "server_name", "severity") == {(removed.name, "info")}
    assert (scrape.value("meta_peers"), scrape.value("meta_peers_healthy")) == (3, 3)

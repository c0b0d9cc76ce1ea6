"""Moving streams on real servers, under publishers and consumers."""

import asyncio
import os

import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.balancing import accounts
from tests.support.exporter import COMMAND, run_cli
from tests.support.ledger import MIXED, Ledger
from tests.support.moving import (
    applying,
    grown,
    held_back,
    keep_streams_off,
    remove,
    slow_cluster,
    start_again,
    streams_held,
    until_copying,
    until_copying_is_given_up,
    until_said,
)
from tests.support.partition import Network
from tests.support.reversed_ranking import REVERSED
from tests.support.workload import ask_the_api

pytestmark = [pytest.mark.timeout(400), pytest.mark.parametrize("version", ["2.10", "newest"])]


@pytest.mark.parametrize(
    ("is_killed", "command"),
    [(False, COMMAND), (True, COMMAND), (False, REVERSED)],
    ids=["at once", "killed and run again", "reversed ranking"],
)
async def test_a_server_is_emptied_and_removed_and_nothing_is_lost(lab, version, is_killed, command):
    cluster = lab.servers(5)

    async def fill(shop):
        for stream, config in MIXED.items():
            await shop.add_stream(stream, **config)

    shop = await grown(lab, cluster, 3, fill)
    victim = cluster.named((await shop.group("R1"))["leader"])
    shop = await lab.client(cluster.without(victim.name))
    ledger = Ledger(shop, MIXED)
    await ledger.add_consumers(with_singles=version != "2.10")
    target = cluster[4].client_url("sys")
    arguments = (target, "--evacuate", victim.name, "--account", f"SHOP={cluster[4].client_url('shop')}")
    question = ("can-remove", target, "--server", victim.name, "--json")

    async with ledger.under_load():
        if not is_killed:
            # As any exporter will have done. Before 2.12, this page then keeps the old tags.
            assert "!jetstream" not in (await victim.get("varz"))["tags"]
            await keep_streams_off(victim)
        before = await run_cli(*question)
        assert (before.code, {row["stream"] for row in before.json["holds"]}) == (1, set(MIXED))
        if is_killed:
            async with applying(*arguments, "--pace", "0") as process:
                await until_said(process, "[1/5]")
                await until_a_move_shows(cluster)
        result = await run_cli("apply", "--yes", "--pace", "0", *arguments, command=command)
        assert result.code == 0, result
        assert ("!jetstream" in result.out) == is_killed
        assert not [fact for fact in await ask_the_api(SHOP=shop) if victim.name in fact.members]
        assert await cluster.meta_leader() != victim.name

        async def allowed():
            return (await run_cli(*question)).code == 0

        await eventually(allowed, "can-remove to say yes")
        await remove(lab, cluster, victim)
        damage.wipe(victim)
        await ledger.until_all_work()

    assert (await ledger.lost(), ledger.repeated) == ([], [])
    assert sum((await streams_held(SHOP=shop)).values()) == 4 * 3 + 1


async def until_a_move_shows(cluster):
    async def has_an_extra_member():
        for server in cluster:
            jsz = await server.get("jsz?streams=1&config=1")
            for stream in (
                s for account in jsz.get("account_details", ()) for s in account.get("stream_detail", ())
            ):
                group = stream["cluster"]
                if group.get("desired") or len(group.get("replicas", ())) >= stream["config"]["num_replicas"]:
                    return True
        return False

    await eventually(has_an_extra_member, "a move to begin")


async def test_a_new_server_with_no_tags_gets_its_share(lab, version):
    cluster = lab.servers(4)
    for server in cluster:
        del server.settings["server_tags"]
    streams = {f"S{number}": {} for number in range(8)}

    async def fill(shop):
        for stream in streams:
            await shop.add_stream(stream)

    shop = await grown(lab, cluster, 3, fill)
    ledger = Ledger(shop, streams)
    await ledger.add_consumers(with_singles=version != "2.10")
    owner = ("--account", f"SHOP={cluster[0].client_url('shop')}")

    async with ledger.under_load():
        leaders_only = await run_cli("plan", "--json", *cluster.urls)
        assert leaders_only.json["holdings"] == []
        result = await run_cli(
            "apply", "--yes", "--move-streams", "--parallel", "2", "--pace", "0", *owner, *cluster.urls
        )
        assert result.code == 0, result
        await ledger.until_all_work()

    assert await streams_held(SHOP=shop) == dict.fromkeys(cluster.names, 6)
    assert (await ledger.lost(), ledger.repeated) == ([], [])
    assert (await run_cli("plan", "--move-streams", "--json", *cluster.urls)).json["stream_moves"] == []


async def test_a_long_move_is_not_called_done_early_and_holds_restarts_back(lab):
    cluster, _, network = await slow_cluster(lab, seconds=35)
    exporter = lab.daemon(*cluster.urls, "--interval", "1s")
    await exporter.until(lambda scrape: scrape.status("group_degraded") == "ok")

    async with applying(cluster[1].client_url("sys"), "--evacuate", "n0") as process:
        await until_copying(cluster[3])
        began = asyncio.get_running_loop().time()

        async def source_has_dropped_it_or_keeps_it():
            """By a race, 2.15 drops it either at once or only when the new copy is whole."""
            old, new = await damage.messages_on([cluster[0], cluster[3]], "BIG")
            return old is None or new > 5 * 50

        await eventually(source_has_dropped_it_or_keeps_it, "the move to be well under way")
        with held_back(network):
            gates = await asyncio.gather(
                *(run_cli("can-restart", "--server", name, *cluster.urls) for name in ("n1", "n2"))
            )
            scrape = await exporter.until(lambda scrape: scrape.value("streams_moving"))
            page = (await exporter.get("/"))[1]
        assert (await damage.own_copy(cluster[3], "BIG"))["state"]["messages"] < 35 * 50
        assert [gate.code for gate in gates] == [1, 1], gates
        assert scrape.value("move_remaining_bytes") > 0
        assert "SHOP/BIG" in page

        said = await until_said(process, "n0 -> n3: moved")
        assert (await damage.own_copy(cluster[3], "BIG"))["state"]["messages"] == 35 * 50
        assert asyncio.get_running_loop().time() - began > 20
        assert "MiB copied, about" in said
        assert await process.wait() == 0

    await exporter.until(lambda scrape: scrape.value("streams_moving") == 0)
    assert [event["change"] for event in await exporter.events("move")] == ["started", "finished"]
    assert {event["check"] for event in await exporter.events("finding")}.isdisjoint(
        {"group_degraded", "replica_lag", "replica_diverged", "asset_not_running", "move_stuck"}
    )


async def test_the_next_run_waits_for_the_move_of_one_that_was_killed(lab):
    cluster, _, network = await slow_cluster(lab, seconds=20)
    arguments = (cluster[1].client_url("sys"), "--evacuate", "n0")
    async with applying(*arguments):
        await until_copying(cluster[3])

    async with applying(*arguments) as process:
        with held_back(network):
            await until_said(process, "Waiting for a copy of SHOP/BIG")
        await until_said(process, "n0 is empty")
        assert (await damage.own_copy(cluster[3], "BIG"))["state"]["messages"] == 20 * 50
        assert await process.wait() == 0


@pytest.mark.parametrize("replicas", [3, 1])
async def test_when_the_destination_dies_it_stops_and_loses_nothing(lab, version, replicas):
    cluster, _, network = await slow_cluster(lab, seconds=20, replicas=replicas)
    shop = await lab.client(cluster.without("n3"))
    ledger = Ledger(shop, {"BIG": {"replicas": replicas}})
    await ledger.add_consumers(with_singles=version != "2.10")
    arguments = (cluster[1].client_url("sys"), "--evacuate", "n0")

    async with ledger.under_load():
        async with applying(*arguments) as process:
            await until_copying(cluster[3])
            cluster[3].kill()
            said = (await process.stdout.read()).decode()
            assert await process.wait() == 1, said
        assert "Stopped after 0 of 1: the cluster got worse: n3" in said
        network.bytes_per_second = None
        if "n0 -> n3: cancelled. It is complete on n0" in said:
            await ledger.until_all_work()
        else:
            assert "n0 -> n3: still moving" in said
            assert "Start n3 again" in said
        await until_copying_is_given_up(cluster[:3])
        await start_again(cluster[3])
        await until_formed(cluster)
        await ledger.until_all_work()
        again = await run_cli("apply", "--yes", *arguments)
        assert again.code == 0, again
        await ledger.until_all_work()

    assert (await ledger.lost(), ledger.repeated) == ([], [])
    assert (await shop.insist("STREAM.INFO.BIG"))["state"]["messages"] >= 20 * 50 + len(ledger.stored["BIG"])
    assert "n0" not in await streams_held(SHOP=shop)


async def test_an_interest_stream_that_takes_long_to_copy_keeps_its_messages(lab, version):
    cluster = lab.servers(4)
    network = await Network.between(lab, cluster)
    for server in cluster:
        server.settings["jetstream"]["max_outstanding_catchup"] = 2**17
    for server in (cluster[0], cluster[3]):
        server.settings["server_tags"].append("ends")

    async def fill(shop):
        for stream, replicas, tags in (("R1", 1, ["ends"]), ("R3", 3, [])):
            await shop.add_stream(stream, replicas, retention="interest", placement={"tags": tags})
            await shop.lead_from("n0", stream)
            await shop.add_consumer(stream, "c")
            await shop.group(stream, "c")
            for _ in range(60):
                await shop.publish(stream, os.urandom(10**5))

    await grown(lab, cluster, 3, fill)
    network.slows_raft_log, network.bytes_per_second = False, 10**6
    arguments = ("apply", "--yes", "--json", "--pace", "0", cluster[1].client_url("sys"), "--evacuate", "n0")
    old = version == "2.10"

    as_system = await run_cli(*arguments)
    skipped = {row["stream"] for row in as_system.json["skipped"] if row["action"] == "move"}
    assert (as_system.code, skipped) == (1, {"R1", "R3"} if old else {"R3"}), as_system

    as_owner = await run_cli(*arguments, *accounts(cluster, "shop"))
    assert as_owner.code == int(old), as_owner
    assert await damage.messages_on(cluster, "R3") == [None, 60, 60, 60]
    assert await damage.messages_on([cluster[0 if old else 3]], "R1") == [60]


async def test_a_stuck_move_is_reported_until_it_ends(lab):
    cluster, _, network = await slow_cluster(lab, seconds=10)
    watcher = lab.watch(cluster.urls, checks={"move_stuck": {"after": "5s"}})
    await watcher.until_healthy()
    system = await lab.client(cluster[:3], "sys")
    await system.request("ACCOUNT.STREAM.MOVE.SHOP.BIG", {"server": "n0", "tags": ["is:n3"]})
    await until_copying(cluster[3])
    await watcher.until(lambda scrape: scrape.value("streams_moving"))
    cluster[3].kill()

    scrape = await watcher.until(lambda scrape: scrape.status("move_stuck") == "warning")
    assert scrape.findings("move_stuck", "account", "stream") == {("SHOP", "BIG")}

    network.bytes_per_second = None
    await until_copying_is_given_up(cluster[:3])
    await start_again(cluster[3])
    await watcher.until(
        lambda scrape: scrape.status("move_stuck") == "ok" and not scrape.value("streams_moving")
    )
    await damage.until_copies_hold(cluster[1:], "BIG", 500, 500, 500)

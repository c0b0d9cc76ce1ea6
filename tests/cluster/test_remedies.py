"""what-if, can-restart, plan and apply on real servers."""

import asyncio
import re
import shlex
import signal
import subprocess

import nats.errors
import pytest

from nats_balance.demo.servers import eventually
from tests.support.balancing import accounts, pile_up
from tests.support.exporter import COMMAND, run_cli
from tests.support.programs import ROOT, both_versions_in_full
from tests.support.workload import ask_the_api, leaders, publish, writing


@both_versions_in_full
async def test_apply_reaches_the_even_spread_under_load_and_loses_nothing(lab):
    cluster = await lab.cluster()
    shop, bank = await pile_up(lab, cluster, consumers=6), await pile_up(lab, cluster, 3, "bank")
    subscription = await shop.client.jetstream().pull_subscribe_bind("c0", "S0")
    consumed, stop = set(), asyncio.Event()

    async def consume():
        while not stop.is_set():
            try:
                for message in await subscription.fetch(200, timeout=0.5):
                    consumed.add(message.data)
                    await message.ack()
            except (TimeoutError, nats.errors.Error):
                await asyncio.sleep(0.05)

    consuming = asyncio.create_task(consume())
    # A closed client swallows a cancellation, so after a failure nothing else would end it.
    lab.stack.callback(stop.set)
    async with writing(shop, ["S0", "S1", "S2", "S3", "S4", "S5"], writers=6) as acknowledged:
        result = await run_cli(
            "apply", *cluster.urls, *accounts(cluster, "shop", "bank"), "--pace", "0.1", stdin="y\n"
        )

    assert result.code == 0, result
    facts = await ask_the_api(SHOP=shop, BANK=bank)
    assert (leaders(facts, "stream"), leaders(facts, "consumer")) == (
        dict.fromkeys(cluster.names, 3),
        dict.fromkeys(cluster.names, 2),
    )
    assert (await run_cli("plan", "--json", *cluster.urls)).json["moves"] == []

    async def all_consumed():
        return consumed >= set(acknowledged["S0"])

    await eventually(all_consumed, "every acknowledged message to be consumed")
    stop.set()
    await consuming
    for stream, bodies in acknowledged.items():
        reader = await shop.client.jetstream().subscribe(stream, ordered_consumer=True)
        unseen = set(bodies)
        assert unseen
        while unseen:
            unseen.discard((await reader.next_msg(timeout=30)).data)


@pytest.mark.parametrize("version", ["2.9", "newest"])
async def test_apply_asks_first_skips_and_never_touches_another_accounts_stream(lab):
    cluster = await lab.cluster()
    shop, bank = await pile_up(lab, cluster, 3), await pile_up(lab, cluster, 3, "bank")
    apply = ("apply", *cluster.urls, "--pace", "0")

    declined = await run_cli(*apply, *accounts(cluster, "shop", "bank"), stdin="n\n")
    assert (declined.code, "Make 4 step-downs?" in declined.err) == (1, True)
    held = await run_cli(*apply, "--yes", "--min-uptime", "1h", *accounts(cluster, "shop", "bank"))
    assert (held.code, "Holding back" in held.out) == (1, True)
    swapped = await run_cli(
        *apply,
        "--yes",
        f"--account=SHOP={cluster[0].client_url('bank')}",
        f"--account=BANK={cluster[0].client_url('shop')}",
    )
    assert (swapped.code, "belong to another account" in swapped.out) == (1, True)
    refused = await run_cli(
        *apply, "--yes", f"--account=SHOP=nats://shop:wrong@127.0.0.1:{cluster[0].client_port}"
    )
    assert (refused.code, "refused the credentials" in refused.err) == (3, True)
    mistyped = await run_cli(*apply, "--yes", f"--account=shop={cluster[0].client_url('shop')}")
    assert (mistyped.code, "credentials for shop, but no account" in mistyped.out) == (3, True)
    assert leaders(await ask_the_api(SHOP=shop, BANK=bank), "stream") == {"n0": 6}

    config = lab.folder / "config.yaml"
    config.write_text(
        "accounts:\n  SHOP: "
        f"{{url: '127.0.0.1:{cluster[1].client_port}', user: shop, password: '${{SECRET}}'}}"
    )
    partial = await run_cli(*apply, "--yes", "--drain", "n0", "--config", config, env={"SECRET": "shop"})
    assert (partial.code, "Skipping 3 step-downs in account BANK" in partial.out) == (1, True), partial
    assert "The drain is not complete" in partial.out
    assert "n0" not in leaders(await ask_the_api(SHOP=shop), "stream")
    assert leaders(await ask_the_api(BANK=bank), "stream") == {"n0": 3}


async def test_apply_needs_only_the_documented_permissions(lab):
    documented = re.findall(r"`(\$JS\.API\.[^`]+)`", (ROOT / "docs" / "rebalancing.md").read_text())
    permissions = {"publish": documented, "subscribe": ["_INBOX.>"]}
    cluster = lab.servers(3)
    for server in cluster:
        for account in ("SHOP", "SYS"):
            user = f"least{account}"
            server.settings["accounts"][account]["users"].append(
                {"user": user, "password": user, "permissions": permissions}
            )
    shop = await pile_up(lab, await lab.start(cluster), streams=3, consumers=3)
    logins = [f"--account={name}={cluster[0].client_url(f'least{name}')}" for name in ("SHOP", "SYS")]

    for drained in ("n0", await cluster.meta_leader()):
        result = await run_cli("apply", "--yes", "--pace", "0", "--drain", drained, *cluster.urls, *logins)

        assert result.code == 0, result
        facts = await ask_the_api(SHOP=shop)
        assert drained not in leaders(facts, "stream") | leaders(facts, "consumer")
        assert await cluster.meta_leader() != drained


async def started_apply(lab, *arguments):
    """Once its first move has landed."""
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "apply", "--yes", *arguments, stdout=subprocess.PIPE
    )
    lab.stack.callback(lambda: process.returncode is None and process.kill())
    await process.stdout.readuntil(b": moved")
    return process


async def test_apply_can_be_interrupted_and_run_again_to_drain_a_server(lab):
    cluster = await lab.cluster()
    shop = await pile_up(lab, cluster)
    process = await started_apply(lab, *cluster.urls, *accounts(cluster, "shop"), "--pace", "1h")
    process.send_signal(signal.SIGINT)
    assert (await process.wait(), b"Interrupted" in await process.stdout.read()) == (1, True)

    again = await run_cli("apply", "--yes", "--pace", "0", *cluster.urls, *accounts(cluster, "shop"))
    assert (again.code, "Done: 3 step-downs" in again.out) == (0, True)
    leader = await cluster.meta_leader()
    drained = await run_cli(
        "apply",
        "--yes",
        "--pace",
        "0",
        "--drain",
        leader,
        cluster[0].client_url("sys"),
        *accounts(cluster, "shop", "sys"),
    )
    assert drained.code == 0, drained
    assert leaders(await ask_the_api(SHOP=shop), "stream") == dict.fromkeys(cluster.without(leader).names, 3)
    assert await cluster.meta_leader() != leader


async def test_apply_stops_when_the_cluster_gets_worse(lab):
    cluster = await lab.cluster()
    await pile_up(lab, cluster)
    process = await started_apply(lab, *cluster.urls, *accounts(cluster, "shop"), "--pace", "5s")

    cluster[2].kill()

    assert await process.wait() == 1
    assert b"Stopped after 1 of 4: the cluster got worse: n2" in await process.stdout.read()


async def test_what_if_predicts_what_killing_those_servers_does(lab):
    cluster = lab.servers(5)
    homes = {
        "KEEPS": (0, 1, 4),
        "ALSO_KEEPS": (0, 2, 3),
        "LOSES": (0, 3, 4),
        "R2": (1, 3),
        "R1_STAYS": (1,),
        "R1_GOES": (4,),
    }
    for stream, on in homes.items():
        for number in on:
            cluster[number].settings["server_tags"].append(stream)
    await lab.start(cluster)
    shop = await lab.client(cluster[:3])
    for stream, on in homes.items():
        await shop.add_stream(stream, len(on), placement={"tags": [stream]})
        await shop.add_consumer(stream, "c")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()
    assets = {(stream, consumer) for stream in homes for consumer in (None, "c")}

    async def working():
        subjects = {
            asset: f"CONSUMER.INFO.{asset[0]}.c" if asset[1] else f"STREAM.INFO.{asset[0]}"
            for asset in assets
        }
        replies = await asyncio.gather(*(shop.request(subject, timeout=1) for subject in subjects.values()))
        return {
            asset
            for asset, reply in zip(subjects, replies, strict=True)
            if reply.get("cluster", {}).get("leader")
        }

    prediction = (
        await run_cli("what-if", "--json", "--lose-server", "n3", "--lose-server", "n4", *cluster.urls)
    ).json
    stopped = {
        (g["stream"], g["consumer"])
        for g in prediction["groups_without_quorum"] + prediction["unreplicated_lost"]
    }
    assert ({stream for stream, _ in stopped}, prediction["meta_has_quorum"]) == (
        {"LOSES", "R2", "R1_GOES"},
        True,
    )
    cluster[3].kill()
    cluster[4].kill()

    async def as_predicted():
        return await working() == assets - stopped

    await eventually(as_predicted, "the predicted groups to stop, and only those")
    await watcher.until(lambda scrape: scrape.value("meta_peers_healthy") == 3)
    assert (await run_cli("what-if", "--json", "--lose-server", "n2", *cluster.urls)).json[
        "meta_has_quorum"
    ] is False
    cluster[2].kill()
    await watcher.until(lambda scrape: scrape.value("meta_has_leader") == 0)


@pytest.mark.lengthy
async def test_a_rolling_restart_gated_by_can_restart_keeps_every_quorum(lab):
    cluster = await lab.cluster()
    shop, streams = await lab.client(cluster), ["A", "B", "C"]
    for stream in streams:
        await shop.add_stream(stream)
        await shop.add_consumer(stream, "c")

    async with writing(shop, streams) as acknowledged:
        for server in cluster:
            gate = await run_cli("can-restart", "--server", server.name, "--wait", "2m", *cluster.urls)
            assert gate.code == 0, gate
            server.stop()
            assert (
                await run_cli("can-restart", "--server", cluster.without(server.name)[0].name, *cluster.urls)
            ).code == 1
            counts = {stream: len(bodies) for stream, bodies in acknowledged.items()}

            # A write is acknowledged only by a quorum. 1,200 also put the stopped server past the lag limit.
            async def quorums_work(counts=counts):
                return all(len(acknowledged[stream]) > counts[stream] + 1200 for stream in streams)

            await eventually(quorums_work, f"writes without {server.name}")
            for stream in streams:
                assert (await shop.group(stream, "c"))["leader"] != server.name
            server.start()


@both_versions_in_full
async def test_a_copy_that_stalled_on_a_full_server_blocks_a_restart(lab):
    cluster = lab.servers(3)
    cluster[2].settings["jetstream"]["max_file_store"] = 2**20
    shop = await lab.client((await lab.start(cluster))[:1])
    await shop.add_stream("S")
    await shop.lead_from("n0", "S")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    await publish(shop, "S", 3000)

    await watcher.until(lambda scrape: scrape.findings("replica_lag", "stream") == {"S"})
    (account,) = (await cluster[2].get("jsz?streams=true&acc=SHOP"))["account_details"]
    assert account["stream_detail"][0]["state"]["messages"] < 2000
    assert "replica on n2" in watcher.messages("replica_lag")
    gates = [await run_cli("can-restart", "--server", name, *cluster.urls) for name in ("n1", "n2")]
    assert [gate.code for gate in gates] == [1, 0]


async def test_the_advised_stream_move_works_as_printed(lab):
    cluster = lab.servers(3)
    await lab.start(cluster)
    shop, system = await lab.client(cluster), await lab.client(cluster, "sys")
    for stream in ("A", "B"):
        await shop.add_stream(stream, 1, placement={"tags": ["is:n0"]})
        await shop.insist(
            f"STREAM.UPDATE.{stream}", {"name": stream, "subjects": [stream], "num_replicas": 1}
        )
        await publish(shop, stream, 20)
    small = {"NATS_BALANCE_CHECKS_STORAGE_SKEW_MIN_BYTES": "1"}
    (move,) = (await run_cli("plan", "--json", *cluster.urls, env=small)).json["stream_moves"]
    printed = (await run_cli("plan", "--commands", *cluster.urls, env=small)).out.splitlines()[-1]

    _, _, subject, body = shlex.split(printed.removeprefix("#"))
    assert b"error" not in (await system.client.request(subject, body.encode(), timeout=10)).data

    expected = dict.fromkeys(cluster.names, 0) | {"n0": move["bytes"], move["to"]: move["bytes"]}
    await lab.watch(cluster.urls).until(
        lambda scrape: scrape.by_server("server_storage_bytes", storage="file") == expected
    )

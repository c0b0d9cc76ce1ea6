"""`verify` on real servers whose blocks are damaged."""

import asyncio
import signal
import subprocess

import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import corruption, damage, workload
from tests.support.corruption import HIT, KINDS, MESSAGES, by_stream, login, statuses
from tests.support.exporter import COMMAND, run_cli
from tests.support.lab import Cluster
from tests.support.programs import both_versions

QUICK = {"NATS_BALANCE_CONFIRM_AFTER": "1"}
LAST_IN_BLOCK = 90
"""Thirty messages fill a block."""
newest_and_lengthy_2_10 = pytest.mark.parametrize(
    "version", [pytest.param("2.10", marks=pytest.mark.lengthy), "newest"]
)


async def verify(cluster, *arguments):
    return await run_cli("verify", *cluster.urls, *login(cluster[0]), *arguments, env=QUICK)


async def consumer_names(account, stream):
    return (await account.insist(f"CONSUMER.NAMES.{stream}"))["consumers"] or []


@pytest.mark.parametrize("version", ["2.10", pytest.param("2.12", marks=pytest.mark.lengthy), "newest"])
async def test_each_kind_of_damage_is_found_on_a_leader_and_on_a_follower_under_writes(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    kinds = {f"{kind}-{role}": kind for kind in KINDS for role in ("leader", "follower")} | {"sound": None}
    await corruption.stage(lab, shop, cluster, cluster[2], kinds)
    for stream in kinds:
        await shop.lead_from("n2" if stream.endswith("leader") else "n0", stream)
    async with corruption.steady_writes(shop, kinds):
        done = await verify(cluster, "--json")
    found = by_stream(done)

    assert (found.pop("sound")["status"], done.code) == ("identical", 1), done.err
    expected = {
        "flipped": {"missing": 1, "missing_ranges": [[HIT, HIT]], "differing": 0},
        "truncated": {"missing": 21, "missing_ranges": [[HIT, LAST_IN_BLOCK]], "differing": 0},
        "swapped": {"missing": 0, "differing": 30, "differing_ranges": [[61, LAST_IN_BLOCK]]},
        "forked": {"missing": 0, "differing": MESSAGES, "differing_ranges": [[1, MESSAGES]]},
    }
    for stream, result in found.items():
        assert statuses(result) == {"n0": "good", "n1": "good", "n2": "damaged"}, result
        assert result["copies"][2].items() >= expected[kinds[stream]].items(), result
        assert result["forked"] == (kinds[stream] == "forked"), result
        assert await consumer_names(shop, stream) == []
        assert (await shop.group(stream))["leader"] == ("n2" if stream.endswith("leader") else "n0")
    assert "<a:" not in done.out + done.err


@both_versions
async def test_a_single_copy_is_compared_with_its_own_count(lab):
    server = lab.server("solo")
    cluster = Cluster(await lab.start([server]))
    shop = await lab.client(cluster)
    streams = ("flipped", "truncated", "flipped-among-deletes", "deletes", "flipped-queue", "queue")
    for stream in streams:
        retention = "workqueue" if stream.endswith("queue") else "limits"
        await corruption.fill(shop, cluster, stream, replicas=1, retention=retention)
        for sequence in (5, 69, 100, MESSAGES) if stream.endswith("deletes") else ():
            await shop.insist(f"STREAM.MSG.DELETE.{stream}", {"seq": sequence, "no_erase": True})
    server.stop()
    for stream in streams:
        corruption.harm(server, stream, stream.split("-")[0])
    server.start()
    await until_formed(cluster)

    found = by_stream(await verify(cluster, "--json"))

    assert {name: own["copies"][0]["missing_ranges"] for name, own in found.items()} == {
        "flipped": [[HIT, HIT]],
        "truncated": [[HIT, LAST_IN_BLOCK]],
        "flipped-among-deletes": [[HIT, HIT]],
        "flipped-queue": [[HIT, HIT]],
        "deletes": [],
        "queue": [],
    }
    assert [name for name, own in found.items() if own["status"] == "identical"] == ["deletes", "queue"]
    assert await damage.messages_on(cluster, "queue") == [MESSAGES]


@newest_and_lengthy_2_10
async def test_queues_and_streams_short_of_consumer_slots_are_left_as_they_are(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    configs = {
        "queue": {"retention": "workqueue"},
        "interest": {"retention": "interest"},
        "damaged-queue": {"retention": "workqueue"},
        "three-slots": {"max_consumers": 3},
        "four-slots": {"max_consumers": 4, "consumer_limits": {"inactive_threshold": 5 * 10**9}},
    }
    for stream, config in configs.items():
        await corruption.fill(shop, cluster, stream, **config)
    cluster[2].stop()
    corruption.flip_bit(cluster[2], "damaged-queue", HIT)
    cluster[2].start()
    await until_formed(cluster)
    await shop.lead_from("n2", "damaged-queue")
    made = await shop.client.subscribe("$JS.EVENT.ADVISORY.CONSUMER.CREATED.>")

    found = by_stream(await verify(cluster, "--json"))

    assert {name: own["status"] for name, own in found.items()} == {
        "queue": "unverified",
        "interest": "unverified",
        "damaged-queue": "damaged",
        "three-slots": "unverified",
        "four-slots": "identical",
    }
    assert "work queue" in found["queue"]["reason"]
    assert "allow it 1 more consumer" in found["three-slots"]["reason"]
    assert statuses(found["damaged-queue"]) == {"n0": "unknown", "n1": "unknown", "n2": "damaged"}
    assert {(await made.next_msg()).subject.split(".")[-2] for _ in range(made.pending_msgs)} == {
        "four-slots"
    }
    for stream in configs:
        assert await damage.messages_on(cluster, stream) == [MESSAGES] * 3
    assert (await verify(cluster, "--stream", "SHOP/queue")).code == 3


async def test_messages_of_any_shape_are_compared_and_never_shown(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    jetstream = shop.client.jetstream()
    bucket = await jetstream.create_key_value(bucket="settings", replicas=3, history=2)
    for number in range(30):
        await bucket.put(f"key{number % 4}", b"secret")
    await bucket.purge("key1")
    store = await jetstream.create_object_store("files", replicas=3)
    await store.put("secret", bytes(3_000_000))
    await shop.add_stream("ODD", subjects=["odd.>"])
    await shop.publish("odd.large", bytes(1_000_000))
    await shop.publish("odd.empty", b"")
    for header in (b"NATS/1.0 404 secret\r\n\r\n", b"NATS/1.0\r\nA: 1\r\nA: \xff\r\n\r\n"):
        await shop.client._send_command(b"HPUB odd.\xfe %d %d\r\n%b\r\n" % (len(header), len(header), header))
    await shop.client.flush()
    await damage.until_copies_hold(cluster, "ODD", 4, 4, 4)
    await shop.add_stream("EMPTY")

    done = await verify(cluster, "--json")

    assert done.code == 0, done.out
    reads = {name: {copy["read"] for copy in own["copies"]} for name, own in by_stream(done).items()}
    assert reads == {"KV_settings": {7}, "OBJ_files": {24}, "ODD": {4}, "EMPTY": {0}}
    assert "secret" not in done.out + done.err


async def test_what_cannot_be_read_is_unverified_with_the_way_forward(lab):
    cluster = lab.servers(3)
    for server in cluster:
        deny = {"publish": {"deny": ["$JS.API.CONSUMER.MSG.NEXT.>"]}}
        server.settings["accounts"]["SHOP"]["users"].append(
            {"user": "u", "password": "u", "permissions": deny}
        )
    await lab.start(cluster)
    shop, bank = await lab.client(cluster[:1]), await lab.client(cluster[:1], "bank")
    for account in (shop, bank):
        await account.add_stream("S")
        await workload.publish(account, "S", 3)
        await account.lead_from("n0", "S")

    async def reason(*arguments):
        done = await run_cli("verify", *cluster.urls, "--json", *arguments, env=QUICK)
        assert (done.code, done.json["streams"][0]["status"]) == (3, "unverified")
        return done.json["streams"][0]["reason"]

    refused, wrong, without = await asyncio.gather(
        reason("--account", f"SHOP={cluster[0].client_url('u')}"),
        reason("--account", f"SHOP={cluster[0].client_url('bank')}"),
        reason("--stream", "BANK/S"),
    )
    assert refused == "allow its user to publish to $JS.API.CONSUMER.MSG.NEXT.*.*"
    assert "another account" in wrong
    assert "--account" in without
    assert await consumer_names(shop, "S") == []


@pytest.mark.lengthy
@both_versions
async def test_a_copy_on_a_dead_server_is_unknown_and_the_others_are_compared(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await corruption.fill(shop, cluster, "S")
    await shop.lead_from("n0", "S")
    cluster[2].stop()

    async def answer():
        done = await verify(cluster, "--json")
        return done if any(copy["read"] for copy in by_stream(done)["S"]["copies"]) else None

    done = await eventually(answer, "the meta group to have a leader")
    assert (done.code, by_stream(done)["S"]["status"]) == (3, "unverified")
    assert statuses(by_stream(done)["S"]) == {"n0": "good", "n1": "good", "n2": "unknown"}


@pytest.mark.lengthy
@both_versions
async def test_it_gives_back_the_last_slot_and_leaves_no_consumer_when_it_is_killed(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S", max_consumers=4)
    await workload.publish(shop, "S", 40, size=10_000)
    slowly = ("verify", *cluster.urls, *login(cluster[0]), "--rate", "64KiB")

    async def consumers_are(number):
        async def counted():
            names = await consumer_names(shop, "S")
            infos = [await shop.request(f"CONSUMER.INFO.S.{name}") for name in names]
            return len(names) == number and all(own.get("delivered", {}).get("consumer_seq") for own in infos)

        await eventually(counted, f"{number} consumers")

    process = await asyncio.create_subprocess_exec(*COMMAND, *slowly, stdout=subprocess.DEVNULL)
    try:
        await consumers_are(3)
    finally:
        process.send_signal(signal.SIGKILL)
        await process.wait()
    await consumers_are(0)

    running = asyncio.create_task(run_cli(*slowly))
    await consumers_are(3)
    await shop.add_consumer("S", "application")
    done = await running
    assert done.code == 3
    assert await consumer_names(shop, "S") == ["application"]


@pytest.mark.lengthy
@both_versions
async def test_a_loss_that_the_reading_itself_brings_to_light_is_damage(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    (of_head,) = await corruption.fill(shop, cluster, "head", replicas=1)
    (of_tail,) = await corruption.fill(shop, cluster, "tail", replicas=1)
    await corruption.fill(shop, cluster, "everywhere")
    await corruption.forget_cached_blocks(cluster)
    await shop.group("everywhere")
    corruption.truncate_block(of_head, "head", 1)
    corruption.truncate_block(of_tail, "tail", 140)
    for server in cluster:
        corruption.truncate_block(server, "everywhere", HIT)

    found = by_stream(await verify(cluster, "--json"))

    assert {own["status"] for result in found.values() for own in result["copies"]} == {"damaged"}
    assert [found[name]["copies"][0]["missing"] for name in ("head", "tail", "everywhere")] == [30, 11, 21]


@pytest.mark.lengthy
@both_versions
async def test_a_copy_whose_reader_gets_no_further_than_an_empty_block_is_damaged(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await corruption.fill(shop, cluster, "S")
    await corruption.forget_cached_blocks(cluster)
    await shop.group("S")
    corruption.block_with(cluster[2], "S", HIT).write_bytes(b"")

    found = by_stream(await verify(cluster, "--json", "--timeout", "5s"))

    assert statuses(found["S"]) == {"n0": "good", "n1": "good", "n2": "damaged"}, found["S"]["reason"]

"""`repair` on real servers, judged by what each copy then gives its clients."""

import asyncio
import contextlib
import os
import signal
import subprocess

import pytest

from nats_balance.demo.damage import lose_block
from nats_balance.demo.servers import eventually, until_formed
from tests.support import corruption, damage, workload
from tests.support.corruption import HIT, MESSAGES, body, login
from tests.support.exporter import COMMAND, run_cli

QUICK = {"NATS_BALANCE_CONFIRM_AFTER": "1"}
FIRST_MESSAGES = {number: body(number) for number in range(1, MESSAGES + 1)}
lengthy = pytest.mark.lengthy
three_versions = pytest.mark.parametrize("version", ["2.10", "2.12", "newest"])


def arguments_for(cluster, stream):
    return "repair", f"SHOP/{stream}", *cluster.urls, *login(cluster[0])


async def repair(cluster, stream, *arguments, **options):
    return await run_cli(*arguments_for(cluster, stream), *arguments, env=QUICK, **options)


async def add_consumers(account, stream):
    """Each has a message that it awaits the acknowledgement for."""
    for name, config in {"follows": {}, "three": {"num_replicas": 3}}.items():
        await account.add_consumer(stream, name, ack_wait=3600 * 10**9, **config)
        await workload.acknowledge(account, stream, name, 9)
        await workload.fetch(await account.client.jetstream().pull_subscribe_bind(name, stream), 1)


async def settings(account, stream):
    def own(config):
        metadata = config.pop("metadata", None) or {}
        return config, {key: value for key, value in metadata.items() if not key.startswith("_nats")}

    async def readers_have_gone():
        """One whose deletion was lost expires by itself."""
        names = (await account.insist(f"CONSUMER.NAMES.{stream}"))["consumers"] or ()
        return not any(name.startswith("nats-balance-") for name in names)

    await eventually(readers_have_gone, "the consumers of the verification to go")
    found = {"": own((await account.insist(f"STREAM.INFO.{stream}"))["config"])}
    for name in (await account.insist(f"CONSUMER.NAMES.{stream}"))["consumers"] or ():
        members = 1 + len((await account.group(stream, name)).get("replicas", ()))
        info = await account.insist(f"CONSUMER.INFO.{stream}.{name}")
        position = info["delivered"]["stream_seq"], info["ack_floor"]["stream_seq"], info["num_ack_pending"]
        found[name] = own(info["config"]), members, position
    return found


async def assert_whole(account, stream, expected):
    wrong = await corruption.wrong_by_copy(account, stream, expected)
    assert list(wrong.values()) == [[], [], []], wrong


async def findings_about(cluster, stream):
    report = (await run_cli("check", "--json", *cluster.urls, env=QUICK)).json
    found = (own for check in report["checks"] for own in check["findings"] if own.get("stream") == stream)
    return [own["message"] for own in found if own["severity"] != "info"]


async def repairs_under_writes(lab, kinds, role):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await corruption.stage(
        lab, shop, cluster, cluster[2], {kind: kind for kind in kinds}, metadata={"a": "b"}
    )
    for stream in kinds:
        await add_consumers(shop, stream)
        before = await settings(shop, stream)
        await shop.lead_from("n2" if role == "leader" else "n0", stream)
        async with corruption.steady_writes(shop, [stream]) as stored:
            done = await repair(cluster, stream, "--yes")
        assert done.code == 0, done.out + done.err
        assert await settings(shop, stream) == before
        await assert_whole(shop, stream, stored[stream])
        assert await findings_about(cluster, stream) == []


async def test_a_flipped_bit_on_the_leader_is_repaired_without_a_spare_server(lab):
    await repairs_under_writes(lab, ["flipped"], "leader")


@lengthy
@three_versions
@pytest.mark.parametrize("role", ["leader", "follower"])
async def test_each_kind_of_damage_is_repaired_without_a_spare_server(lab, role):
    await repairs_under_writes(lab, ["flipped", "swapped", "truncated"], role)


@lengthy
@three_versions
async def test_with_spare_servers_no_good_copy_is_ever_dropped(lab, version):
    cluster = await lab.cluster(4)
    shop = await lab.client(cluster[:1])
    good, *damaged = await corruption.fill(shop, cluster, "S")
    await add_consumers(shop, "S")
    await workload.add_consumer_on(shop, damaged[0].name, "S", "single", ack_wait=3600 * 10**9)
    await workload.acknowledge(shop, "S", "single", 5)
    for server, sequence in zip(damaged, (HIT, 100), strict=True):
        server.stop()
        corruption.flip_bit(server, "S", sequence)
        server.start()
        await until_formed(cluster)
    await shop.lead_from(damaged[0].name, "S")
    if version == "2.10":
        refused = await repair(cluster, "S", "--yes")
        assert (refused.code, "rewinds an R1 consumer" in refused.err) == (3, True)
        await shop.insist("CONSUMER.DELETE.S.single")
    before, first_block = await settings(shop, "S"), corruption.blocks(good, "S")[0]

    with first_block.open("rb") as held:
        async with corruption.steady_writes(shop, ["S"]) as stored:
            done = await repair(cluster, "S", "--yes")
        assert done.code == 0, done.out + done.err
        # An open file keeps its inode, so a copy that was dropped and made again would have another.
        assert first_block.stat().st_ino == os.fstat(held.fileno()).st_ino
    assert "scale" not in done.out
    assert await settings(shop, "S") == before
    await assert_whole(shop, "S", stored["S"])


@lengthy
@three_versions
async def test_a_fork_is_refused_until_the_operator_chooses_a_copy(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await corruption.stage(lab, shop, cluster, cluster[2], {"S": "forked", "T": "forked"})
    await shop.lead_from("n2", "S")

    refused = await repair(cluster, "S", "--yes")
    assert refused.code == 3
    assert "forked" in refused.err
    assert "--keep" in refused.err
    assert (await shop.group("S"))["leader"] == "n2"

    other = {number: body(number, "b") for number in FIRST_MESSAGES}
    for stream, keep, expected in (("S", "n1", FIRST_MESSAGES), ("T", "n2", other)):
        done = await repair(cluster, stream, "--yes", "--keep", keep)
        assert done.code == 0, done.out + done.err
        await assert_whole(shop, stream, expected)


async def test_it_changes_nothing_without_a_good_copy_or_without_a_yes(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    for stream in ("NONE", "ONE", "SOUND"):
        await corruption.fill(shop, cluster, stream)
    for number, server in enumerate(cluster):
        server.stop()
        corruption.flip_bit(server, "NONE", HIT + number)
        if number == 2:
            corruption.flip_bit(server, "ONE", HIT)
    for server in cluster:
        server.start()
    await until_formed(cluster)
    await shop.lead_from("n2", "ONE")
    changes = await shop.client.subscribe("$JS.EVENT.ADVISORY.STREAM.UPDATED.>")

    refused = await repair(cluster, "NONE", "--yes")
    assert (refused.code, "no copy is good" in refused.err) == (3, True), refused.err
    assert "damaged itself" in (await repair(cluster, "ONE", "--yes", "--keep", "n2")).err

    async def try_another():
        second = await repair(cluster, "SOUND", "--yes")
        assert (second.code, "another run holds the lock" in second.out) == (1, True)

    declined = await repair(cluster, "ONE", stdin="n\n", at_prompt=try_another)
    assert declined.code == 1
    assert "only 1 good copy" in declined.out
    sound = await repair(cluster, "SOUND")
    assert (sound.code, "needs no repair" in sound.out) == (0, True)
    assert changes.pending_msgs == 0
    assert (await shop.group("ONE"))["leader"] == "n2"


@lengthy
@three_versions
@pytest.mark.parametrize("step", ["scaled down", "scaled up", "moving"])
async def test_a_killed_repair_is_reported_and_the_next_one_finishes_it(lab, step):
    cluster = await lab.cluster(4 if step == "moving" else 3)
    shop = await lab.client(cluster[:1])
    victim = (await corruption.fill(shop, cluster, "S"))[1]
    await add_consumers(shop, "S")
    victim.stop()
    corruption.flip_bit(victim, "S", HIT)
    victim.start()
    await until_formed(cluster)
    await shop.lead_from(victim.name, "S")
    before = await settings(shop, "S")
    requests = await shop.client.subscribe(
        f"$JS.API.{'ACCOUNT.STREAM.MOVE.SHOP' if step == 'moving' else 'STREAM.UPDATE'}.S"
    )

    async with corruption.steady_writes(shop, ["S"]) as stored:
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments_for(cluster, "S"), "--yes", stdout=subprocess.DEVNULL
        )
        try:
            # The first request for a move only asks whether it may.
            for _ in range(1 if step == "scaled down" else 2):
                await requests.next_msg(90)
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(signal.SIGKILL)
            await process.wait()
        await requests.unsubscribe()

        async def is_reported():
            return any("repair" in message for message in await findings_about(cluster, "S"))

        if step != "moving":
            await eventually(is_reported, "check to report the repair")
        if step == "scaled down":
            gate = await run_cli("can-restart", "--server", (await shop.group("S"))["leader"], *cluster.urls)
            assert (gate.code, "nats-balance repair" in gate.out) == (1, True), gate.out
        done = await repair(cluster, "S", "--yes")

    assert done.code == 0, done.out + done.err
    assert await settings(shop, "S") == before
    await assert_whole(shop, "S", stored["S"])
    assert await findings_about(cluster, "S") == []


@lengthy
@three_versions
@pytest.mark.parametrize("retention", ["workqueue", "interest"])
async def test_a_queue_whose_copy_differs_by_its_counts_is_rebuilt(lab, retention):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    for stream, leader in (("S", "n0"), ("T", "n2")):
        await corruption.fill(shop, cluster, stream, retention=retention)
        await shop.add_consumer(stream, "worker")
        await workload.acknowledge(shop, stream, "worker", 5)
        await damage.until_copies_hold(cluster, stream, *[MESSAGES - 5] * 3)
        cluster[2].stop()
        lose_block(cluster[2], stream)
        cluster[2].start()
        await until_formed(cluster)
        await shop.lead_from(leader, stream)
        before = await settings(shop, stream)

        async with corruption.steady_writes(shop, [stream]) as stored:
            done = await repair(cluster, stream, "--yes")

        assert done.code == 0, done.out + done.err
        assert await settings(shop, stream) == before
        await assert_whole(shop, stream, {seq: own for seq, own in stored[stream].items() if seq > 5})


@lengthy
@three_versions
async def test_what_two_copies_have_lost_is_not_dropped_from_the_third(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await corruption.fill(shop, cluster, "S")
    for server in cluster[1:]:
        server.stop()
        lose_block(server, "S")
        server.start()
        await until_formed(cluster)
    await shop.lead_from("n1", "S")

    refused = await repair(cluster, "S", "--yes")
    assert (refused.code, "--keep" in refused.err) == (3, True), refused.out + refused.err
    done = await repair(cluster, "S", "--yes", "--keep", "n0", "--accept", "SHOP/S")

    assert done.code == 0, done.out + done.err
    await assert_whole(shop, "S", FIRST_MESSAGES)


@lengthy
@three_versions
@pytest.mark.parametrize("config", [{"ack_wait": 3600 * 10**9}, {"ack_policy": "none", "durable": False}])
async def test_an_r1_consumer_keeps_its_position_or_the_repair_is_refused(lab, version, config):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await corruption.stage(lab, shop, cluster, cluster[2], {"S": "flipped"})
    await workload.add_consumer_on(shop, "n2", "S", "single", **config)
    await workload.fetch(await shop.client.jetstream().pull_subscribe_bind("single", "S"), 1)
    before = await settings(shop, "S")

    done = await repair(cluster, "S", "--yes")

    assert done.code == (0 if version == "newest" else 3), done.out + done.err
    assert version == "newest" or "--accept SHOP/S" in done.err
    assert await settings(shop, "S") == before


@lengthy
@three_versions
async def test_a_queue_is_not_rebuilt_from_a_copy_that_proves_short_once_it_is_read(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    flipped, short = await corruption.fill(shop, cluster, "S", replicas=2, retention="workqueue")
    await corruption.forget_cached_blocks(cluster)
    await shop.lead_from(flipped.name, "S")
    corruption.flip_bit(flipped, "S", HIT)
    corruption.truncate_block(short, "S", 1)

    done = await repair(cluster, "S", "--yes")

    assert (done.code, "no copy is good" in done.out) == (1, True), done.out + done.err
    assert await damage.messages_on([flipped], "S") == [MESSAGES]


@lengthy
async def test_the_stalled_follower_of_a_pair_is_rebuilt(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    leader, follower = await corruption.fill(shop, cluster, "S", replicas=2)
    await corruption.forget_cached_blocks(cluster)
    await shop.lead_from(leader.name, "S")
    corruption.truncate_block(follower, "S", 140)
    await run_cli("verify", *cluster.urls, *login(cluster[0]), env=QUICK)

    done = await repair(cluster, "S", "--yes")

    assert done.code == 0, done.out + done.err
    assert list((await corruption.wrong_by_copy(shop, "S", FIRST_MESSAGES)).values()) == [[], []]


@lengthy
@three_versions
async def test_a_stream_on_all_of_five_servers_is_repaired_once_no_consumer_could_be_reset(lab, version):
    cluster = await lab.cluster(5)
    shop = await lab.client(cluster[:1])
    await corruption.stage(lab, shop, cluster, cluster[2], {"S": "flipped"}, replicas=5)
    await add_consumers(shop, "S")
    if version != "newest":
        refused = await repair(cluster, "S", "--yes")
        assert (refused.code, "such as three, start again" in refused.err) == (3, True), refused
        await shop.add_consumer("S", "three", ack_wait=3600 * 10**9, num_replicas=5)
        await lab.watch(cluster.urls).until_healthy()
    before = await settings(shop, "S")

    done = await repair(cluster, "S", "--yes")

    assert done.code == 0, done.out + done.err
    assert await settings(shop, "S") == before
    assert list((await corruption.wrong_by_copy(shop, "S", FIRST_MESSAGES)).values()) == [[]] * 5

"""A restart that would empty or stop a memory stream gets a no, with a step that leads to a yes."""

import asyncio
import os

import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.gate import gate, names, reasons, restart
from tests.support.partition import Network
from tests.support.programs import both_versions, both_versions_in_full, server_program
from tests.support.scaling import scale_down_to, scale_up_from, set_replicas
from tests.support.workload import (
    acknowledge,
    add_consumer_on,
    meta_leader_among,
    publish,
    unreadable,
)

ON_N1 = {"placement": {"tags": ["is:n1"]}}


async def scale_up_without(empty, cluster, shop):
    """The step for a PAIR without a leader, one of whose copies is empty."""

    async def has_leader():
        config = {"name": "PAIR", "subjects": ["PAIR"], "storage": "memory", "num_replicas": 3}
        await shop.request("STREAM.UPDATE.PAIR", config)
        return (await shop.request("STREAM.INFO.PAIR")).get("cluster", {}).get("leader")

    assert (await gate(empty.name, cluster, "--wait", "30s")).code == 0
    await asyncio.to_thread(empty.stop)
    await eventually(has_leader, "a leader", 60)
    empty.start()


@both_versions
async def test_an_r1_memory_stream_blocks_until_it_has_more_replicas(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    for stream in ("CACHE", "EMPTY"):
        await shop.add_stream(stream, 1, storage="memory", **ON_N1)
    await shop.insist("STREAM.UPDATE.CACHE", {"name": "CACHE", "subjects": ["CACHE"], "storage": "memory"})
    await publish(shop, "CACHE", 50)

    no, elsewhere, accepted, text = await asyncio.gather(
        gate("n1", cluster),
        gate("n2", cluster),
        gate("n1", cluster, "--accept", "SHOP/CACHE"),
        run_cli("can-restart", "--server", "n1", *cluster.urls),
    )

    assert (no.code, reasons(no), names(no.json["blocking"])) == (
        1,
        {("in_memory", None, None, "CACHE")},
        ["CACHE"],
    )
    assert (elsewhere.code, accepted.code, names(accepted.json["emptied"])) == (0, 0, ["CACHE"])
    assert "--replicas 3" in text.out
    assert "--accept=SHOP/CACHE" in text.out

    await scale_up_from(cluster[1], lab, cluster, "CACHE")
    assert (await gate("n1", cluster, "--wait", "60s")).code == 0
    await restart(cluster, cluster[1])
    assert await unreadable(shop, "CACHE", range(1, 51)) == []


async def test_a_memory_stream_blocks_on_a_standalone_server_too(lab):
    server = lab.server("solo")
    shop = await lab.client(await lab.start([server]))
    await shop.add_stream("CACHE", 1, storage="memory")
    ask = ("can-restart", "--server", "solo", server.monitor_url)
    assert (await run_cli(*ask)).code == 0

    await publish(shop, "CACHE", 1)

    assert (await run_cli(*ask)).code == 1


@both_versions
async def test_an_r2_memory_stream_blocks_while_its_other_server_is_down(lab):
    cluster = lab.servers(5)
    for server in cluster[3:]:
        server.settings["server_tags"].append("pair")
    shop = await lab.client((await lab.start(cluster))[:1])
    await shop.add_stream("PAIR", 2, storage="memory", placement={"tags": ["pair"]})
    await publish(shop, "PAIR", 50)
    assert (await gate("n3", cluster)).code == 0

    cluster[4].kill()
    await until_formed(cluster[:4])
    no = await gate("n3", cluster)
    assert (no.code, reasons(no)) == (1, {("in_memory", "down", "n4", "PAIR")})

    cluster[4].start()
    assert (await gate("n3", cluster, "--wait", "60s")).code == 0
    await restart(cluster, cluster[3])
    assert await unreadable(shop, "PAIR", range(1, 51)) == []


@both_versions
async def test_a_server_that_does_not_run_its_half_of_a_memory_stream_may_restart(lab):
    cluster = lab.servers(3)
    for server in cluster[:2]:
        server.settings["server_tags"].append("pair")
    shop = await lab.client((await lab.start(cluster))[:1])
    await shop.add_stream("PAIR", 2, storage="memory", placement={"tags": ["pair"]})
    await publish(shop, "PAIR", 10)
    await shop.lead_from("n1", "PAIR")
    account = cluster[1].settings["accounts"]["SHOP"]
    enabled, account["jetstream"] = account["jetstream"], "disabled"
    await asyncio.to_thread(cluster[1].stop)
    cluster[1].start()

    broken = await gate("n1", cluster, "--wait", "40s")
    holder = await gate("n0", cluster)

    assert (broken.code, holder.code, reasons(holder)) == (0, 1, {("in_memory", "not_running", "n1", "PAIR")})
    account["jetstream"] = enabled
    await restart(cluster, cluster[1])
    await damage.until_copies_hold(cluster[:2], "PAIR", 10, 10)


@both_versions_in_full
async def test_either_half_of_a_memory_stream_without_a_leader_may_restart_if_they_are_equal(lab):
    cluster = lab.servers(5)
    for server in cluster[3:]:
        server.settings["server_tags"].append("pair")
    network = await Network.between(lab, cluster)
    shop = await lab.client((await lab.start(cluster))[:1])
    await shop.add_stream("PAIR", 2, storage="memory", placement={"tags": ["pair"]})
    await publish(shop, "PAIR", 10)
    await damage.until_copies_hold(cluster[3:], "PAIR", 10, 10)
    network.cut("n3", "n4")

    async def has_no_leader():
        copies = [await damage.own_copy(server, "PAIR") for server in cluster[3:]]
        return not any(copy["cluster"].get("leader") for copy in copies)

    await eventually(has_no_leader, "the leader to give up")
    answers = await asyncio.gather(gate("n3", cluster, "--wait", "30s"), gate("n4", cluster, "--wait", "30s"))

    assert [answer.code for answer in answers] == [0, 0]
    cluster[3].kill()
    cluster[3].start()
    network.heal()
    await damage.until_copies_hold(cluster[3:], "PAIR", 10, 10)


@both_versions
async def test_a_durable_in_memory_is_listed_as_losing_its_position_and_an_ephemeral_is_not(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await publish(shop, "S", 10)
    for name, config in {"memory": {"mem_storage": True}, "file": {}}.items():
        await add_consumer_on(shop, "n1", "S", name, **config)
        await acknowledge(shop, "S", name, 10)
    await add_consumer_on(shop, "n1", "S", "watcher", durable=False, mem_storage=True)

    answer = await gate("n1", cluster)

    assert (answer.code, names(answer.json["rewound"])) == (0, ["memory"])
    await restart(cluster, cluster[1])
    positions = [(await shop.insist(f"CONSUMER.INFO.S.{name}"))["ack_floor"] for name in ("memory", "file")]
    assert [position["stream_seq"] for position in positions] == [0, 10]


@pytest.mark.parametrize("version", ["2.10"])
async def test_an_upgrade_that_would_stop_an_r2_memory_stream_blocks_until_it_has_three_replicas(lab):
    cluster, newest = lab.servers(3), server_program("newest")
    for server in cluster[:2]:
        server.settings["server_tags"].append("pair")
    shop = await lab.client((await lab.start(cluster))[2:])
    config = {"name": "PAIR", "subjects": ["PAIR"], "storage": "memory"}
    await shop.add_stream("PAIR", 2, storage="memory", placement={"tags": ["pair"]})
    await shop.insist("STREAM.UPDATE.PAIR", config | {"num_replicas": 2})
    await publish(shop, "PAIR", 10)
    # So that the old server must win an election.
    await shop.lead_from("n0", "PAIR")

    told, untold, patch = await asyncio.gather(
        gate("n0", cluster, "--to-version", "2.15"),
        gate("n0", cluster),
        gate("n0", cluster, "--to-version", "v2.10.29"),
    )

    assert (told.code, reasons(told)) == (1, {("upgrade", "old_peer", "n1", "PAIR")})
    assert (untold.code, "--to-version" in untold.json["notes"][0], patch.code) == (0, True, 0)

    await asyncio.to_thread(cluster[0].stop)
    cluster[0].program = newest
    cluster[0].start()

    async def is_refused():
        answer = await gate("n1", cluster)
        assert answer.code != 0
        return reasons(answer) == {("in_memory", "new_peer", "n0", "PAIR")}

    await eventually(is_refused, "a no for the only copy")
    await scale_up_without(cluster[0], cluster, shop)
    assert (await gate("n1", cluster, "--wait", "60s")).code == 0
    await restart(cluster, cluster[1], newest)
    assert await unreadable(shop, "PAIR", range(1, 11)) == []


@both_versions
async def test_a_server_that_cannot_write_is_not_told_to_scale_its_memory_stream(lab):
    cluster = await lab.cluster()
    sick, other = cluster.without(await cluster.meta_leader())
    shop = await lab.client([other])
    await shop.add_stream("CACHE", 1, storage="memory", placement={"tags": [f"is:{sick.name}"]})
    await shop.add_stream("S")
    await shop.lead_from(other.name, "S")
    await publish(shop, "CACHE", 50)
    await publish(shop, "S", 100)
    damage.fail_writes_beyond(sick, 1000)
    await publish(shop, "S", 2)

    no = await gate(sick.name, cluster)

    assert (no.code, reasons(no)) == (1, {("in_memory", "unwell", sick.name, "CACHE")})
    assert "--replicas" not in no.json["reasons"][0]["step"]
    assert await unreadable(shop, "CACHE", range(1, 51)) == []
    await shop.insist("STREAM.PURGE.CACHE")
    assert (await gate(sick.name, cluster, "--wait", "30s")).code == 0


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.12"])
@pytest.mark.parametrize("restarted_anyway", [False, True])
async def test_a_memory_stream_that_still_counts_its_third_member_blocks_until_it_has_three(
    lab, restarted_anyway
):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("PAIR", 2, storage="memory")
    await publish(shop, "PAIR", 10)

    async def counts_three():
        """The server forgets the third member in some runs."""
        await set_replicas(shop, "PAIR", 3)
        for server in cluster:
            await shop.lead_from(server.name, "PAIR")
        await set_replicas(shop, "PAIR", 2)
        await eventually(has_two_copies, "the stream to scale down")
        group = (await shop.insist("STREAM.INFO.PAIR"))["cluster"]
        follower = cluster.named(group["replicas"][0]["name"])
        await restart(cluster, follower)
        await eventually(has_two_copies, "the follower to catch up")
        nodes = (await follower.get("raftz?acc=SHOP"))["SHOP"]
        return nodes[group["raft_group"]]["size"] == 3 and cluster.named(group["leader"])

    async def has_two_copies():
        return [own for own in await damage.messages_on(cluster, "PAIR") if own is not None] == [10, 10]

    leader = asked = await eventually(counts_three, "a stale member", 150)
    if restarted_anyway:
        (asked,) = [own for own in cluster.without(leader.name) if await damage.own_copy(own, "PAIR")]
        leader.kill()
        leader.start()

    async def refusal():
        no = await gate(asked.name, cluster)
        why = (
            ("in_memory", "empty_peer", leader.name)
            if restarted_anyway
            else ("no_quorum", "stale_peer", None)
        )
        return reasons(no) == {(*why, "PAIR")} and no

    no = await eventually(refusal, "a no that names the stale member", 60)
    assert "--replicas 3" in no.json["reasons"][0]["step"]

    if restarted_anyway:
        await scale_up_without(leader, cluster, shop)
    else:
        await set_replicas(shop, "PAIR", 3)
    assert (await gate(asked.name, cluster, "--wait", "60s")).code == 0
    await restart(cluster, asked)
    assert await unreadable(shop, "PAIR", range(1, 11)) == []


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.10"])
async def test_a_pair_that_gained_a_member_before_an_upgrade_elects_a_leader_after_the_last_yes(lab):
    """In most runs, Raft on the upgraded servers goes back to counting the first two members."""
    cluster = await lab.cluster()
    shop = await lab.client([cluster[1]])
    await shop.add_stream("PAIR", 2, storage="memory")
    await shop.add_consumer("PAIR", "c")
    await publish(shop, "PAIR", 10)
    await set_replicas(shop, "PAIR", 3)
    await damage.until_copies_hold(cluster, "PAIR", 10, 10, 10)
    await shop.lead_from("n1", "PAIR")
    for server in cluster.without("n1"):
        await asyncio.to_thread(server.stop)
        server.program = server_program("newest")
        server.start()
        await eventually(lambda server=server: damage.own_copy(server, "PAIR"), "its copy to start")

    if (await gate("n1", cluster, "--wait", "20s")).code:
        await meta_leader_among(await lab.client(cluster, "sys"), cluster, ["n1"])
        await scale_down_to("n1", shop, cluster, "PAIR")
        await set_replicas(shop, "PAIR", 3)
        assert (await gate("n1", cluster, "--wait", "60s")).code == 0
    await asyncio.to_thread(cluster[1].stop)

    shop = await lab.client([cluster[0]])
    assert await unreadable(shop, "PAIR", range(1, 11)) == []
    await shop.lead_from("n0", "PAIR", "c")


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.10"])
async def test_one_member_that_counts_only_the_first_pair_blocks_until_the_stream_is_rebuilt(lab):
    """Without the leader, it would call elections that it cannot win, and hold up those of the third."""
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("PAIR", 2, storage="memory")
    pair = await shop.group("PAIR")
    leader, second = cluster.named(pair["leader"]), cluster.named(pair["replicas"][0]["name"])
    (third,) = cluster.without(leader.name, second.name)
    shop = await lab.client([leader])
    await publish(shop, "PAIR", 10)
    await set_replicas(shop, "PAIR", 3)
    await damage.until_copies_hold(cluster, "PAIR", 10, 10, 10)

    async def upgrade(server, messages):
        await asyncio.to_thread(server.stop)
        server.program = server_program("newest")
        server.start()
        await damage.until_copies_hold(cluster, "PAIR", *[messages] * 3)
        await until_formed(cluster)

    async def raft_on(server):
        return (await server.get("raftz?acc=SHOP"))["SHOP"][pair["raft_group"]]

    async def compacts_its_log():
        # Random, because the log is compressed.
        await shop.publish("PAIR", os.urandom(500_000))
        return (await raft_on(leader))["wal"]["first_seq"] > 1

    await upgrade(second, 10)
    # So the third gets a snapshot that lists all three, where the second has replayed the log.
    await eventually(compacts_its_log, "the leader to compact its log")
    messages = (await shop.insist("STREAM.INFO.PAIR"))["state"]["messages"]
    await upgrade(third, messages)
    assert [(await raft_on(own))["size"] for own in (second, third)] == [2, 3]

    answer = await gate(leader.name, cluster, "--wait", "10s")
    assert (answer.code, [own["cause"] for own in answer.json["reasons"]]) == (1, ["uncounted_peer"])

    await meta_leader_among(await lab.client(cluster, "sys"), cluster, [leader.name])
    await scale_down_to(leader.name, shop, cluster, "PAIR")
    await set_replicas(shop, "PAIR", 3)
    assert (await gate(leader.name, cluster, "--wait", "60s")).code == 0
    await asyncio.to_thread(leader.stop)
    assert await unreadable(await lab.client([third]), "PAIR", range(1, messages + 1)) == []


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.10", "2.12"])
@pytest.mark.parametrize("scaled_anyway", [False, True])
async def test_the_last_old_server_leads_the_meta_group_before_its_memory_stream_is_scaled(
    lab, scaled_anyway
):
    cluster, newest = lab.servers(3), server_program("newest")
    for server in cluster.without("n1"):
        server.program = newest
    shop, system = await lab.client((await lab.start(cluster))[:1]), await lab.client(cluster[:1], "sys")
    if (await cluster[0].get("varz"))["version"] < "2.15":
        pytest.skip("it needs NATS 2.15")
    config = {"name": "CACHE", "subjects": ["CACHE"], "storage": "memory"}
    await meta_leader_among(system, cluster, ["n1"])
    await shop.add_stream("CACHE", 1, storage="memory", **ON_N1)
    await shop.insist("STREAM.UPDATE.CACHE", config)
    await publish(shop, "CACHE", 10)
    await meta_leader_among(system, cluster, ["n0", "n2"])
    if scaled_anyway:
        await shop.insist("STREAM.UPDATE.CACHE", config | {"num_replicas": 3})

    no = await gate("n1", cluster)

    assert (no.code, names(no.json["emptied"])) == (1, ["CACHE"])
    assert "(n1) lead the meta group" in no.json["first_step"]

    await meta_leader_among(system, cluster, ["n1"])
    for replicas in (1, 3) if scaled_anyway else (3,):
        await shop.insist("STREAM.UPDATE.CACHE", config | {"num_replicas": replicas})
    assert (await gate("n1", cluster, "--wait", "60s")).code == 0
    await restart(cluster, cluster[1], newest)
    assert await unreadable(shop, "CACHE", range(1, 11)) == []

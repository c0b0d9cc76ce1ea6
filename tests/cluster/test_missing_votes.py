"""A member whose server is up and that takes no part in its Raft group is not counted on."""

import asyncio

import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.gate import gate, reasons, restart
from tests.support.programs import both_versions
from tests.support.workload import fetch, meta_leader_among, publish, unreadable


async def until_leaderless(server, stream):
    async def has_no_leader():
        own = await damage.own_copy(server, stream)
        return own and not own["cluster"].get("leader")

    await eventually(has_no_leader, f"{stream} to lose its leader", 60)


async def assert_only_the_last_holder_is_refused(cluster):
    """Only n0 runs the stream S."""
    holder, other, report = await asyncio.gather(
        gate("n0", cluster), gate("n1", cluster, "--wait", "30s"), run_cli("check", "--json", *cluster.urls)
    )
    assert reasons(holder) == {("no_quorum", "not_running", name, "S") for name in ("n1", "n2")}
    assert other.code == 0, other
    assert "Short of a quorum already, and not running on n1: SHOP/S." in other.json["notes"][0]
    remedies = {check["id"]: {own["remedy"] for own in check["findings"]} for check in report.json["checks"]}
    assert remedies["group_leaderless"] == remedies["asset_not_running"] != set()


@pytest.mark.lengthy
@both_versions
async def test_a_stream_that_two_servers_cannot_load_does_not_block_their_restarts(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await publish(shop, "S", 5)
    await damage.until_copies_hold(cluster, "S", 5, 5, 5)
    for server in cluster[1:]:
        server.settings["accounts"]["SHOP"]["jetstream"] = "disabled"
        await asyncio.to_thread(server.stop)
        server.start()
    await until_leaderless(cluster[0], "S")

    await assert_only_the_last_holder_is_refused(cluster)

    for server in cluster[1:]:
        assert (await gate(server.name, cluster, "--wait", "60s")).code == 0
        server.settings["accounts"]["SHOP"]["jetstream"] = "enabled"
        await asyncio.to_thread(server.stop)
        server.start()
    assert (await gate("n0", cluster, "--wait", "60s")).code == 0
    assert await unreadable(shop, "S", range(1, 6)) == []


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.11"])
async def test_a_stream_that_two_servers_have_forgotten_comes_back_on_the_gates_word(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await publish(shop, "S", 5)
    config = (await shop.insist("STREAM.INFO.S"))["config"]
    await shop.insist("STREAM.UPDATE.S", config | {"description": "new"})
    # Only an update that it knows to be committed is lost, so later entries must follow.
    for later in ("X", "Y"):
        await shop.add_stream(later)
        await damage.until_copies_hold(cluster, later, 0, 0, 0)
    for server in cluster[1:]:
        server.kill()
        server.start()
        await until_formed(cluster)

    async def orphans_are_deleted():
        return not any([await damage.own_copy(server, "S") for server in cluster[1:]])

    await eventually(orphans_are_deleted, "n1 and n2 to delete their copies", 60)
    await until_leaderless(cluster[0], "S")

    await assert_only_the_last_holder_is_refused(cluster)

    await meta_leader_among(await lab.client(cluster[:1], "sys"), cluster, ["n0"])
    for server in cluster[1:]:
        assert (await gate(server.name, cluster, "--wait", "60s")).code == 0
        await asyncio.to_thread(server.stop)
        damage.forget_assignments(server)
        server.start()
    assert (await gate("n0", cluster, "--wait", "60s")).code == 0
    await damage.until_copies_hold(cluster, "S", 5, 5, 5)


async def raft_node_of_consumer(server):
    nodes = (await server.get("raftz?acc=SHOP"))["SHOP"]
    return next(node for name, node in nodes.items() if name.startswith("C-"))


async def leader_of_consumer(servers):
    for server in servers:
        own = await damage.own_copy(server, "S") or {}
        if any(each["cluster"].get("leader") == server.name for each in own.get("consumer_detail", ())):
            return server
    return None


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.10", "2.11", "2.12"])
async def test_a_follower_that_ignores_a_leader_with_a_shorter_log_is_not_counted_on(lab):
    cluster = await lab.cluster()
    emptied, ahead = cluster.without("n2"), cluster.named("n2")
    shop = await lab.client([ahead])
    await shop.add_stream("S")
    await shop.add_consumer("S", "c", mem_storage=True)
    await publish(shop, "S", 5)
    # Each election lengthens the log, and leaves the consumer's figures as they are.
    for name in ("n2", "n1", "n0") * 2:
        await shop.lead_from(name, "S", "c")
    damage.freeze(ahead)
    for server in emptied:
        server.kill()
    for server in emptied:
        server.start()
    leader = await eventually(lambda: leader_of_consumer(emptied), "the empty members to elect a leader", 60)
    damage.thaw(ahead)
    assert (await raft_node_of_consumer(ahead))["committed"] > (await raft_node_of_consumer(leader))["pindex"]

    async def only_the_consumer_blocks():
        answer = await gate(leader.name, cluster)
        assert answer.code != 0
        return reasons(answer) == {("no_quorum", "out_of_touch", "n2", "c")}

    await eventually(only_the_consumer_blocks, "a no that names n2", 90)
    assert (await run_cli("check", "--only", "group_degraded", *cluster.urls)).code == 1

    assert (await gate("n2", cluster, "--wait", "60s")).code == 0
    await restart(cluster, ahead)
    assert (await gate(leader.name, cluster, "--wait", "60s")).code == 0
    leader.kill()
    subscription = await shop.client.jetstream().pull_subscribe_bind("c", "S")
    await eventually(lambda: leader_of_consumer(cluster.without(leader.name)), "another leader", 60)
    assert len(await fetch(subscription, 5)) == 5

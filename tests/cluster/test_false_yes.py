"""Situations in which a restart or a move is not safe, although every leader says that all is well."""

import asyncio
import os

from aiohttp import ClientSession, web

from nats_balance.demo.damage import SMALL_BLOCKS, lose_block
from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.credentials import documented_permissions
from tests.support.exporter import run_cli
from tests.support.lab import Cluster
from tests.support.partition import Network
from tests.support.programs import both_versions, need
from tests.support.proxy import start_proxy
from tests.support.scaling import scale_up_from
from tests.support.workload import fetch, publish, unreadable


def gate(name, *targets):
    return run_cli("can-restart", "--server", name, *targets)


async def test_a_server_that_was_just_killed_is_not_counted_on_even_if_no_target_covers_it(lab):
    cluster = await lab.cluster()
    leader = await cluster.meta_leader()
    victim, other = cluster.without(leader)
    shop = await lab.client([cluster.named(leader)])
    await shop.add_stream("S")
    await shop.lead_from(leader, "S")
    await lab.watch(cluster.urls).until_healthy()
    urls = cluster.without(victim.name).urls

    victim.kill()

    restart, what_if = await asyncio.gather(
        gate(other.name, *urls), run_cli("what-if", "--lose-server", other.name, *urls)
    )
    assert restart.code in (1, 3), restart
    assert what_if.code in (1, 3), what_if


async def scale_up_from_n0(lab, cluster, messages, size):
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S", 1, placement={"tags": ["is:n0"]})
    for _ in range(messages):
        # Random, because the server compresses what it copies.
        await shop.publish("S", os.urandom(size))
    # This drops the placement.
    await shop.insist("STREAM.UPDATE.S", {"name": "S", "subjects": ["S"]})
    await scale_up_from(cluster[0], lab, cluster, "S")


async def ask_about_n0(lab, cluster):
    """Once as it is, and once with n0 read after the others."""

    async def far_away(request):
        await asyncio.sleep(0.05)
        async with ClientSession() as session, session.get(cluster[0].monitor_url + request.path_qs) as reply:
            return web.Response(body=await reply.read(), status=reply.status)

    return await asyncio.gather(
        gate("n0", *cluster.urls), gate("n0", await start_proxy(lab, far_away), *cluster.urls[1:])
    )


@both_versions
async def test_the_only_whole_copy_of_a_stream_that_is_being_scaled_up_may_not_restart(lab):
    cluster = lab.servers(3)
    network = await Network.between(lab, cluster)
    for server in cluster:
        # Heartbeats share the routes, and must not queue behind the copying.
        server.settings["jetstream"]["max_outstanding_catchup"] = 4000
    await lab.start(cluster)
    # The copying then takes longer than a test may run.
    network.bytes_per_second = 20_000
    await scale_up_from_n0(lab, cluster, 2500, size=4000)

    async def n0_leads_both_new_copies():
        copies = [await damage.own_copy(server, "S") for server in cluster]
        return all(copy.get("cluster", {}).get("leader") == "n0" for copy in copies)

    await eventually(n0_leads_both_new_copies, "the group's first election")
    answers = await ask_about_n0(lab, cluster)

    assert [answer.code for answer in answers] == [1, 1], answers
    whole, *partial = await damage.messages_on(cluster, "S")
    assert (whole, [messages < 2500 for messages in partial]) == (2500, [True, True])


@both_versions
async def test_the_only_whole_copy_may_not_restart_after_a_scale_up_onto_full_servers(lab):
    cluster = lab.servers(3)
    for server in cluster[1:]:
        server.settings["jetstream"]["max_file_store"] = 2**20
    await scale_up_from_n0(lab, await lab.start(cluster), 40, size=100_000)

    # Both followers stop answering, so n0 leads for only 10 to 20 s. Without a leader we cannot tell.
    for answer in await ask_about_n0(lab, cluster):
        assert answer.code == (3 if "no leader answers" in answer.out else 1), answer
    whole, *partial = await damage.messages_on(cluster, "S")
    assert (whole, [(messages or 0) < 40 for messages in partial]) == (40, [True, True])


@both_versions
async def test_two_servers_that_reach_each_other_only_through_a_third(lab):
    cluster = lab.servers(3)
    for server in cluster:
        user = {"user": "least", "password": "least", "permissions": documented_permissions(optional=False)}
        server.settings["accounts"]["SYS"]["users"].append(user)
    network = await Network.between(lab, cluster)
    shop = await lab.client((await lab.start(cluster))[:1])
    await shop.add_stream("S")
    await shop.lead_from("n0", "S")
    watchers = lab.watch(cluster.urls), lab.watch([cluster[0].client_url("sys")])
    for watcher in watchers:
        await watcher.until_healthy()

    network.cut("n1", "n2")

    await asyncio.gather(
        *(
            watcher.until(lambda s: s.findings("route_missing", "server_name") == {"n1", "n2"})
            for watcher in watchers
        )
    )
    report, *gates = await asyncio.gather(
        run_cli("check", "--json", *cluster.urls),
        gate("n0", *cluster.urls),
        gate("n0", cluster[0].client_url("least")),
    )
    assert report.findings("route_missing", "server_name") == {("n1",), ("n2",)}
    assert [(answer.code, "n1 and n2 have no route" in answer.out) for answer in gates] == [(1, True)] * 2

    network.heal()
    await watchers[0].until(lambda scrape: scrape.status("route_missing") == "ok")


@both_versions
async def test_a_copy_that_lost_a_block_is_never_counted_on_and_the_runbook_mends_it(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S", **SMALL_BLOCKS)
    await shop.add_consumer("S", "c")
    await shop.lead_from("n0", "S")
    await publish(shop, "S", 45, size=2000)
    await damage.until_copies_hold(cluster, "S", 45, 45, 45)
    victim = cluster[2]

    victim.stop()
    lose_block(victim, "S")
    victim.start()
    await until_formed(cluster)

    assert (await damage.messages_on(cluster, "S"))[2] < 45
    report, other, itself, plan = await asyncio.gather(
        run_cli("check", "--json", cluster[0].client_url("sys")),
        gate("n1", *cluster.urls),
        gate("n2", *cluster.urls),
        run_cli("plan", "--drain", "n0", *cluster.urls),
    )
    assert report.findings("replica_diverged", "server_name", "stream", "severity") == {
        ("n2", "S", "warning")
    }
    assert "damaged copy on n2" in report.json["headline"]
    assert (other.code, itself.code, plan.code) == (1, 0, 3)

    # The runbook's repair.
    victim.stop()
    damage.set_aside(victim, "S", await shop.group("S"))
    victim.start()
    await damage.until_copies_hold(cluster, "S", 45, 45, 45)
    await lab.watch(cluster.urls).until_healthy()
    await shop.lead_from("n2", "S")
    assert await unreadable(shop, "S", range(1, 46)) == []


@both_versions
async def test_the_runbooks_rebuild_of_a_consumers_copy_keeps_its_position(lab):
    cluster = await lab.cluster()
    shop, victim = await lab.client(cluster[:1]), cluster[2]
    await shop.add_stream("S")
    await shop.add_consumer("S", "c")
    await shop.lead_from("n0", "S", "c")
    await publish(shop, "S", 30)
    subscription = await shop.client.jetstream().pull_subscribe_bind("c", "S")
    for message in await fetch(subscription, 30):
        await message.ack_sync(timeout=30)

    async def positions_are(*expected):
        copies = [await damage.own_copy(server, "S") for server in cluster]
        found = [c["delivered"]["stream_seq"] for copy in copies for c in copy.get("consumer_detail", ())]
        return found == list(expected)

    await eventually(lambda: positions_are(30, 30, 30), "every copy to know the position")
    victim.stop()
    damage.set_aside(victim, "S", await shop.group("S", "c"), consumer="c")
    victim.start()

    await eventually(lambda: positions_are(30, 30, 30), "the copy to get the position back")
    await lab.watch(cluster.urls).until_healthy()
    await shop.lead_from("n2", "S", "c")
    await publish(shop, "S", 1)
    (message,) = await fetch(subscription, 1)
    assert message.metadata.sequence.stream == 31


@both_versions
async def test_a_follower_that_cannot_write_has_stalled_and_the_runbook_mends_it(lab, version):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await shop.lead_from("n0", "S")
    await publish(shop, "S", 12, size=100_000)
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    damage.fail_writes_beyond(cluster[2], 2**20)

    # 2.15 writes from a buffer, and notices a failure only at a later message.
    async def falls_behind():
        await publish(shop, "S", 1)
        first, _, last = await damage.messages_on(cluster, "S")
        return last < first - 2

    await eventually(falls_behind, "the copy on n2 to stop growing")

    await watcher.until(lambda _: "copy on n2 that has stalled" in watcher.messages("group_degraded"))
    if version == "newest":
        await watcher.until(lambda _: "file too large" in watcher.messages("replica_diverged"))
    assert "Bring the missing server back" not in str(watcher.report)
    assert (await gate("n1", *cluster.urls)).code == 1

    cluster[2].stop()
    if version == "2.10":
        # A restart alone leaves this copy one message short for good.
        damage.set_aside(cluster[2], "S", await shop.group("S"))
    cluster[2].start()
    await until_formed(cluster)
    await publish(shop, "S", 1)
    total = (await shop.insist("STREAM.INFO.S"))["state"]["messages"]
    await damage.until_copies_hold(cluster, "S", total, total, total)


async def test_a_drain_that_leaves_a_leader_behind_exits_1(lab):
    cluster = await lab.cluster()
    drained = cluster.without(await cluster.meta_leader())[0].name
    shop = await lab.client(cluster)
    for stream in ("MOVED", "FILTERED"):
        await shop.add_stream(stream)
        await shop.lead_from(drained, stream)
    apply = (
        "apply",
        "--yes",
        "--drain",
        drained,
        f"--account=SHOP={cluster[0].client_url('shop')}",
        *cluster.urls,
    )

    filtered = await run_cli(*apply, env={"NATS_BALANCE_FILTERS_EXCLUDE_STREAMS": "FILTERED"})
    assert (filtered.code, "still leads SHOP/FILTERED" in filtered.out) == (1, True), filtered

    # Someone else, such as another `apply`, hands a leader back while the drain waits to be confirmed.
    async def hand_back():
        await shop.lead_from(drained, "MOVED")

    contested = await run_cli(*(word for word in apply if word != "--yes"), stdin="y\n", at_prompt=hand_back)
    assert (contested.code, "still leads SHOP/MOVED" in contested.out) == (1, True), contested
    assert (await run_cli(*apply)).code == 0


async def test_a_drain_does_not_succeed_while_a_group_that_it_leads_is_being_moved(lab):
    cluster = lab.servers(4)
    for server in cluster[:3]:
        server.settings["server_tags"].append("old")
    await lab.start(cluster)
    shop, system = await lab.client(cluster), await lab.client(cluster, "sys")
    await shop.add_stream("S", placement={"tags": ["old"]})
    await shop.insist("STREAM.UPDATE.S", {"name": "S", "subjects": ["S"], "num_replicas": 3})
    await shop.lead_from("n0", "S")
    await publish(shop, "S", 40, size=100_000)
    damage.fail_writes_beyond(cluster[3], 2**20)
    await system.insist("ACCOUNT.STREAM.MOVE.SHOP.S", {"server": "n1"})
    logins = [f"--account={user.upper()}={cluster[0].client_url(user)}" for user in ("shop", "sys")]

    result = await run_cli("apply", "--yes", "--drain", "n0", *logins, *cluster.urls)

    assert result.code in (1, 3), result
    assert (await shop.group("S"))["leader"] == "n0"


async def test_the_meta_leader_is_never_handed_to_an_observer_which_makes_no_quorum(lab):
    hub, leaf, port = lab.servers(3, "hub"), lab.server("a-leaf"), lab.ports.take()
    for server in (*hub, leaf):
        server.settings["jetstream"]["domain"] = "hub"
    for server in hub:
        server.settings["leafnodes"] = {
            "listen": f"127.0.0.1:{port if server is hub[0] else lab.ports.take()}"
        }
    leaf.settings["jetstream"]["extension_hint"] = "will_extend"
    leaf.settings["leafnodes"] = {"remotes": [{"url": f"nats://sys:sys@127.0.0.1:{port}", "account": "SYS"}]}
    await lab.start(hub)
    leaf.start()
    everyone = Cluster([*hub, leaf])
    await lab.watch(everyone.urls).until(lambda scrape: scrape.value("meta_peers_healthy") == 4)
    leader = await hub.meta_leader()

    (move,) = (await run_cli("plan", "--json", "--drain", leader, *everyone.urls)).json["meta_moves"]

    assert move["to"] in hub.without(leader).names
    # The leaf is linked to n0 alone, so without n0 only two of four could vote.
    assert (await gate("n0", *everyone.urls)).code == 1


async def test_a_server_that_is_too_old_for_a_stream_is_never_picked_to_lead_it(lab):
    cluster = lab.servers(3)
    cluster[0].program = need("nats-server-2.10")
    await lab.start(cluster)
    system, shop = await lab.client(cluster[1:], "sys"), await lab.client(cluster[1:])

    async def a_new_server_leads():
        if await cluster.meta_leader() == "n0":
            await system.request("META.LEADER.STEPDOWN")
        return await cluster.meta_leader() != "n0"

    await eventually(a_new_server_leads, "a meta leader that knows the feature")
    for stream in "ABC":
        await shop.add_stream(stream, allow_msg_ttl=True)
        await shop.lead_from("n1", stream)
    await lab.watch(cluster.urls).until_healthy()

    report = await run_cli("check", "--json", *cluster.urls)
    assert report.findings("version_mixed", "severity", "server_name") == {("info", None), ("warning", "n0")}
    assert {move["to"] for move in (await run_cli("plan", "--json", *cluster.urls)).json["moves"]} == {"n2"}

    # The runbook's repair.
    await publish(shop, "A", 3)
    cluster[0].stop()
    cluster[0].program = lab.program
    cluster[0].start()
    await lab.watch(cluster.urls).until(
        lambda s: s.status("version_mixed") == "ok" == s.status("group_degraded")
    )
    await shop.lead_from("n0", "A")
    assert await unreadable(shop, "A", (1, 2, 3)) == []

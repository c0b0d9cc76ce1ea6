"""A restart that would lose something gets a no, and the step that the no names leads to a yes."""

import asyncio

import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.partition import Network
from tests.support.programs import server_program
from tests.support.workload import (
    acknowledge,
    add_consumer_on,
    meta_leader_among,
    publish,
    rebuild_without_a_restart,
    set_replicas,
    unreadable,
)

both_versions = pytest.mark.parametrize("version", ["2.10", "newest"])
ON_N1 = {"placement": {"tags": ["is:n1"]}}


def gate(name, cluster, *flags):
    return run_cli("can-restart", "--json", "--server", name, *flags, *cluster.urls)


def names(rows):
    return [row["consumer"] or row["stream"] for row in rows]


def reasons(answer):
    return {
        (own["risk"], own["cause"], own["server"], *names(own["groups"])) for own in answer.json["reasons"]
    }


async def restart(cluster, server, program=None):
    await asyncio.to_thread(server.stop)
    server.program = program or server.program
    server.start()
    await until_formed(cluster)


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

    await set_replicas(shop, "CACHE", 3)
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


@both_versions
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
async def test_a_leader_that_cannot_write_is_not_counted_on_although_every_copy_is_equal(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[1:2])
    await shop.add_stream("S")
    await shop.lead_from("n0", "S")
    await publish(shop, "S", 45, size=2000)
    damage.fail_writes_beyond(cluster[0], 50_000)
    with pytest.raises(TimeoutError):
        await shop.client.request("S", b"lost", timeout=1)

    other, itself, report = await asyncio.gather(
        gate("n1", cluster), gate("n0", cluster), run_cli("check", "--json", *cluster.urls)
    )

    assert await damage.messages_on(cluster, "S") == [45, 45, 45]
    assert (other.code, reasons(other), itself.code) == (1, {("no_quorum", "stalled", "n0", "S")}, 0)
    assert report.findings("replica_diverged", "server_name") == {("n0",)}
    cluster[0].kill()
    await shop.group("S")
    await publish(shop, "S", 1)


@pytest.mark.parametrize("version", ["2.10"])
async def test_an_upgrade_with_a_work_queue_can_be_finished_on_the_gates_word(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("JOBS", retention="workqueue")
    await shop.add_consumer("JOBS", "worker")
    await shop.lead_from("n0", "JOBS")

    for done, server in enumerate(reversed(cluster)):
        assert (await gate(server.name, cluster, "--wait", "40s")).code == 0
        await restart(cluster, server, server_program("newest"))
        # Two of each twelve stay in the queue.
        await publish(shop, "JOBS", 12)
        await acknowledge(shop, "JOBS", "worker", 10)
        if not done:
            await damage.until_copies_hold(cluster, "JOBS", 2, 2, 12)
            report, plan = await asyncio.gather(
                run_cli("check", "--json", *cluster.urls), run_cli("plan", *cluster.urls)
            )
            assert report.findings("replica_diverged", "server_name") == {("n2",)}
            assert "every consumer has acknowledged" in report.json["headline"]
            assert (report.check("group_degraded")["status"], plan.code) == ("ok", 0)
            await shop.insist("STREAM.PURGE.JOBS", {"seq": 11})
            await damage.until_copies_hold(cluster, "JOBS", 2, 2, 2)

    assert await unreadable(shop, "JOBS", range(31, 37)) == []


@both_versions
async def test_two_streams_damaged_on_two_servers_block_all_and_are_rebuilt_without_a_restart(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    victims = {"A": cluster[1], "B": cluster[2]}
    for stream in victims:
        await shop.add_stream(stream, **damage.SMALL_BLOCKS)
        await shop.lead_from("n0", stream)
        await publish(shop, stream, 45, size=2000)
        await damage.until_copies_hold(cluster, stream, 45, 45, 45)
    for stream, victim in victims.items():
        victim.stop()
        damage.lose_block(victim, stream)
        victim.start()
        await until_formed(cluster)

    first, second, accepted = await asyncio.gather(
        gate("n1", cluster), gate("n2", cluster), gate("n1", cluster, "--accept", "SHOP/B")
    )

    assert reasons(first) == {("no_quorum", "diverged", "n2", "B")}
    assert reasons(second) == {("no_quorum", "diverged", "n1", "A")}
    assert (accepted.code, names(accepted.json["accepted"][0]["groups"])) == (0, ["B"])
    await rebuild_without_a_restart(shop, cluster, "B", healthy="n0")
    assert (await gate("n1", cluster, "--wait", "60s")).code == 0
    await shop.lead_from("n2", "B")
    assert await unreadable(shop, "B", range(1, 46)) == []


@both_versions
async def test_an_empty_mirror_is_healthy_whichever_copy_leads(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("ORIGIN")
    await publish(shop, "ORIGIN", 10)
    await shop.insist("STREAM.PURGE.ORIGIN")
    await shop.add_stream("MIRROR", subjects=None, mirror={"name": "ORIGIN"})

    async def only_the_leader_ends_at_10():
        copies = [await damage.own_copy(server, "MIRROR") for server in cluster]
        return sorted(copy["state"]["last_seq"] for copy in copies if copy) == [0, 0, 10]

    await eventually(only_the_leader_ends_at_10, "the mirror to reach its origin")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()
    answers = await asyncio.gather(
        *(gate(name, cluster) for name in cluster.names), run_cli("plan", *cluster.urls)
    )
    assert [answer.code for answer in answers] == [0] * 4

    await shop.step_down("MIRROR")
    for _ in range(3):
        assert (await watcher.until_healthy()).findings("sequence_regressed", "stream") == set()
    await publish(shop, "ORIGIN", 1)
    await damage.until_copies_hold(cluster, "MIRROR", 1, 1, 1)


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.11", "2.12"])
async def test_sourcing_from_an_interest_stream_is_named_as_the_cause_of_its_difference(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("EVENTS", retention="interest")
    await shop.add_consumer("EVENTS", "reader")
    await shop.add_stream("ARCHIVE", subjects=None, sources=[{"name": "EVENTS"}])

    async def copies_differ():
        await publish(shop, "EVENTS", 1)
        held = [messages or 0 for messages in await damage.messages_on(cluster, "EVENTS")]
        return max(held) - min(held) > 3

    await eventually(copies_differ, "the leader to drop what was sourced")
    follower = cluster.without((await shop.group("EVENTS"))["leader"])[0].name
    report, no = await asyncio.gather(run_cli("check", "--json", *cluster.urls), gate(follower, cluster))

    (finding,) = report.check("replica_diverged")["findings"]
    assert "SHOP/ARCHIVE sources from it" in finding["message"]
    assert "Rebuild" not in str(report.json)
    assert (no.code, {reason["cause"] for reason in no.json["reasons"]}) == (1, {"sourced"})
    end = (await shop.insist("STREAM.INFO.EVENTS"))["state"]["last_seq"]
    await shop.lead_from(follower, "EVENTS", "reader")
    await acknowledge(shop, "EVENTS", "reader", end)
    assert (await gate(follower, cluster, "--wait", "60s")).code == 0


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


async def test_leaders_are_drained_while_a_server_outside_their_groups_is_still_old(lab):
    cluster = lab.servers(4)
    cluster[3].program = server_program("2.10")
    for server in cluster[:3]:
        server.settings["server_tags"].append("new")
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S", placement={"tags": ["new"]})
    await shop.lead_from("n0", "S")
    logins = [f"--account={user.upper()}={cluster[3].client_url(user)}" for user in ("shop", "sys")]

    plan = await run_cli("plan", "--json", "--drain", "n0", *cluster.urls)
    result = await run_cli("apply", "--yes", "--pace", "0", "--drain", "n0", *logins, *cluster.urls)

    assert (plan.json["can_choose_leaders"], result.code) == (False, 0), result
    assert (await shop.group("S"))["leader"] != "n0"


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.11"])
async def test_a_server_that_has_forgotten_a_stream_blocks_until_it_has_fetched_its_assignments(lab):
    cluster = await lab.cluster()
    shop, victim = await lab.client(cluster[:1]), cluster[1]
    await shop.add_stream("CACHE", storage="memory")
    await shop.add_stream("ONE", 1, **ON_N1)
    for stream in ("CACHE", "ONE"):
        await publish(shop, stream, 5)
    config = (await shop.insist("STREAM.INFO.CACHE"))["config"]
    await shop.insist("STREAM.UPDATE.CACHE", config | {"description": "new"})
    # Only an update that it knows to be committed is lost, so later entries must follow.
    for later in ("X", "Y"):
        await shop.add_stream(later, 1, **ON_N1)
    victim.kill()
    victim.start()
    await until_formed(cluster)

    no, yes = await asyncio.gather(gate("n2", cluster), gate("n1", cluster, "--wait", "30s"))

    assert (reasons(no), yes.code) == ({("no_quorum", "not_running", "n1", "CACHE")}, 0)
    assert "fetch its assignments again" in no.json["reasons"][0]["step"]
    await asyncio.to_thread(victim.stop)
    damage.forget_assignments(victim)
    victim.start()
    assert (await gate("n2", cluster, "--wait", "60s")).code == 0
    await damage.until_copies_hold(cluster, "CACHE", 5, 5, 5)
    assert await unreadable(shop, "ONE", range(1, 6)) == []


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.10", "2.11", "2.12", "newest"])
async def test_a_meta_leader_that_cannot_write_is_the_one_to_restart(lab):
    cluster = await lab.cluster()
    sick = cluster.named(await cluster.meta_leader())
    others = cluster.without(sick.name)
    shop = await lab.client(others)
    await shop.add_stream("S")
    damage.fail_writes_beyond(sick, 1000)

    assert "config" not in await shop.request(
        "STREAM.CREATE.NEXT", {"name": "NEXT", "description": "x" * 1000}
    )

    itself = await gate(sick.name, cluster, "--wait", "40s")
    other, report = await asyncio.gather(
        gate(others[0].name, cluster), run_cli("check", "--json", *cluster.urls)
    )

    assert (itself.code, other.code, report.json["problems"]) == (0, 1, [])
    assert report.code in (1, 2)
    sick.kill()
    await shop.add_stream("LATER", 1, placement={"tags": [f"is:{others[0].name}"]})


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


async def test_a_missing_route_is_to_be_restored_before_any_other_step(lab):
    cluster = lab.servers(3)
    network = await Network.between(lab, cluster)
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("CACHE", 1, storage="memory", **ON_N1)
    await publish(shop, "CACHE", 5)
    network.cut("n0", "n2")

    cut, text = await asyncio.gather(
        gate("n1", cluster), run_cli("can-restart", "--server", "n1", *cluster.urls)
    )
    network.heal()
    await until_formed(cluster)
    whole = await gate("n1", cluster)

    assert (cut.code, whole.code, whole.json["first_step"]) == (1, 1, None)
    assert cut.json["first_step"].startswith("Restore the missing routes")
    assert text.out.index("First: Restore the missing routes") < text.out.index("Next:")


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


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.10", "2.11"])
async def test_empty_copies_that_took_over_in_a_scale_up_are_rebuilt_from_the_full_one(lab):
    cluster = await lab.cluster()
    holder, other = cluster.without(await cluster.meta_leader())
    shop, config = await lab.client([other]), {"name": "S", "subjects": ["S"]}
    await shop.add_stream("S", 1, placement={"tags": [f"is:{holder.name}"]})
    await shop.insist("STREAM.UPDATE.S", config)
    await publish(shop, "S", 45)

    async def has_a_new_leader():
        return (await damage.own_copy(other, "S") or {}).get("cluster", {}).get("leader") in (
            cluster.without(holder.name).names
        ) and (await shop.request("STREAM.INFO.S")).get("cluster", {}).get("replicas")

    async def refusal():
        no = await gate(other.name, cluster)
        assert no.code != 0
        return reasons(no) == {("no_quorum", "only_copy", holder.name, "S")}

    damage.freeze(holder)
    await shop.request("STREAM.UPDATE.S", config | {"num_replicas": 3})
    await eventually(has_a_new_leader, "the empty copies to elect a leader")
    damage.thaw(holder)
    await eventually(refusal, "a no that names the full copy")
    report = await run_cli("check", *cluster.urls)
    assert "Keep that copy" in report.out

    await rebuild_without_a_restart(shop, cluster, "S", holder.name)
    assert (await gate(holder.name, cluster, "--wait", "60s")).code == 0
    holder.kill()
    assert await unreadable(shop, "S", range(1, 46)) == []

"""A restart that would lose something gets a no, and the step that the no names leads to a yes."""

import asyncio

import pytest

from nats_balance.demo.damage import SMALL_BLOCKS, lose_block
from nats_balance.demo.servers import eventually, until_formed
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.gate import gate, names, reasons, restart
from tests.support.partition import Network
from tests.support.programs import both_versions, both_versions_in_full, server_program
from tests.support.scaling import scale_down_to, scale_up_from
from tests.support.workload import (
    acknowledge,
    publish,
    unreadable,
)

ON_N1 = {"placement": {"tags": ["is:n1"]}}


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
            assert report.findings("replica_diverged", "server_name", "severity") == {("n2", "info")}
            assert "every consumer has acknowledged" in str(report.check("replica_diverged"))
            assert (report.check("group_degraded")["status"], plan.code) == ("ok", 0)
            await shop.insist("STREAM.PURGE.JOBS", {"seq": 11})
            await damage.until_copies_hold(cluster, "JOBS", 2, 2, 2)

    assert await unreadable(shop, "JOBS", range(31, 37)) == []


@both_versions_in_full
async def test_two_streams_damaged_on_two_servers_block_all_and_are_rebuilt_without_a_restart(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[:1])
    victims = {"A": cluster[1], "B": cluster[2]}
    for stream in victims:
        await shop.add_stream(stream, **SMALL_BLOCKS)
        await shop.lead_from("n0", stream)
        await publish(shop, stream, 45, size=2000)
        await damage.until_copies_hold(cluster, stream, 45, 45, 45)
    for stream, victim in victims.items():
        victim.stop()
        lose_block(victim, stream)
        victim.start()
        await until_formed(cluster)

    first, second, accepted = await asyncio.gather(
        gate("n1", cluster), gate("n2", cluster), gate("n1", cluster, "--accept", "SHOP/B")
    )

    assert reasons(first) == {("no_quorum", "diverged", "n2", "B")}
    assert reasons(second) == {("no_quorum", "diverged", "n1", "A")}
    assert (accepted.code, names(accepted.json["accepted"][0]["groups"])) == (0, ["B"])
    await scale_down_to("n0", shop, cluster, "B")
    await scale_up_from(cluster[0], lab, cluster, "B")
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
    await damage.make_forget(victim, shop, "CACHE")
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

    await scale_down_to(holder.name, shop, cluster, "S")
    await scale_up_from(holder, lab, cluster, "S")
    assert (await gate(holder.name, cluster, "--wait", "60s")).code == 0
    holder.kill()
    assert await unreadable(shop, "S", range(1, 46)) == []

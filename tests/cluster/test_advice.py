"""The alarm is right in each of these. Its cause and its advice must be right too."""

import asyncio
import shutil

from nats_balance.demo.damage import stream_folder
from nats_balance.demo.servers import eventually
from tests.support import damage
from tests.support.exporter import run_cli
from tests.support.lab import Cluster, link_by_gateways
from tests.support.partition import Network
from tests.support.programs import both_versions
from tests.support.scaling import scale_up_from
from tests.support.workload import publish, unreadable

ADD_TARGETS = "--discover"


@both_versions
async def test_servers_under_new_names_are_told_to_take_their_old_ones(lab, version):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    await publish(shop, "S", 3)
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    for server in cluster:
        server.stop()
        shutil.copytree(server.folder / "jetstream", server.folder / "backup")
    for number, server in enumerate(cluster):
        server.settings["server_name"] = f"new-{number}"
        server.start()

    async def has_settled():
        result = await run_cli("check", *cluster.urls)
        return result if "old server_name" in result.out and ADD_TARGETS not in result.out else None

    assert (await eventually(has_settled, "the advice about names")).code == 2
    if version == "newest":
        both = "it expects n0, n1 and n2, and does not count new-0, new-1 and new-2"
        await watcher.until(lambda _: both in watcher.messages("meta_no_leader"))

    async def streams_are_deleted():
        return not any(stream_folder(server, "S").exists() for server in cluster)

    # The advice warns of this, and so begins with a backup.
    await eventually(streams_are_deleted, "the servers to delete what is not assigned to their new names")
    for server in cluster:
        server.stop()
        damage.wipe(server)
        (server.folder / "backup").rename(server.folder / "jetstream")
    for server in cluster:
        server.settings["server_name"] = server.name
        server.start()
    assert await unreadable(shop, "S", (1, 2, 3)) == []


async def test_servers_that_left_the_targets_and_are_down_are_to_be_brought_back_or_retired(lab):
    cluster = await lab.cluster(5)
    gone = cluster.without(await cluster.meta_leader())[:2]
    rest = cluster.without(*(server.name for server in gone))
    assert ADD_TARGETS in (await run_cli("check", *rest.urls)).out

    for server in gone:
        server.stop()
    await lab.watch(rest.urls).until(lambda scrape: scrape.value("meta_peers_healthy") == 3)

    result = await run_cli("check", *rest.urls)
    assert ADD_TARGETS not in result.out
    assert "runbook guide_replace_server" in result.out


@both_versions
async def test_a_supercluster_of_two_halves_before_and_after_one_dies_with_the_meta_leader(lab):
    halves = {name: lab.servers(3, name, prefix=name[0]) for name in ("east", "west")}
    link_by_gateways(lab, halves)
    everyone = await lab.start(Cluster([*halves["east"], *halves["west"]]))
    (finding,) = (await run_cli("check", "--json", *everyone.urls)).check("meta_size_even")["findings"]
    assert "add a server in a third place" in finding["remedy"]
    leader = await everyone.meta_leader()
    lost, kept = sorted(halves, key=lambda name: leader not in halves[name].names)
    watcher = lab.watch(halves[kept].urls)

    for server in halves[lost]:
        server.kill()

    def is_critical(scrape):
        assert scrape.status("meta_no_leader") != "ok"
        return scrape.status("meta_no_leader") == "critical"

    await watcher.until(is_critical)
    result = await run_cli("check", *halves[kept].urls)
    assert (result.code, f"All of cluster {lost} is down" in result.out) == (2, True), result.out
    assert ADD_TARGETS not in result.out


@both_versions
async def test_scaling_up_is_neither_leaderless_nor_diverged(lab):
    cluster = lab.servers(3)
    network = await Network.between(lab, cluster)
    await lab.start(cluster)
    holder = cluster.without(await cluster.meta_leader())[0]
    shop = await lab.client([holder])
    for stream in "ST":
        await shop.add_stream(stream, 1, placement={"tags": [f"is:{holder.name}"]})
        await shop.insist(f"STREAM.UPDATE.{stream}", {"name": stream, "subjects": [stream]})
        await shop.add_consumer(stream, "c")
        await publish(shop, stream, 25)
    watcher, found = lab.watch(cluster.urls, confirm_after="2s"), set()
    await watcher.until_healthy()
    network.loses_sync_requests = True

    async def scale_up():
        await scale_up_from(holder, lab, cluster, "S", "T")
        for stream in "ST":
            await damage.until_copies_hold(cluster, stream, 25, 25, 25)

    scaling = asyncio.create_task(scale_up())
    while not scaling.done():
        # The copies stand still until that has been reported, and for one more poll.
        has_lasted = "group_degraded" in found
        await watcher.poll()
        network.loses_sync_requests = not has_lasted
        found |= {check["id"] for check in watcher.report["checks"] if check["findings"]}
        await asyncio.wait([scaling], timeout=0.05)

    await scaling
    assert found - {"leader_colocation"} == {"group_degraded"}


async def test_elections_name_a_server_that_was_killed_as_stopped_and_then_as_their_suspect(lab):
    cluster = await lab.cluster()
    victim = cluster.without(await cluster.meta_leader())[0]
    shop = await lab.client(cluster.without(victim.name))
    for number in range(6):
        await shop.add_stream(f"S{number}")
        await shop.lead_from(victim.name, f"S{number}")
    no_grace = {"NATS_BALANCE_CHECKS_FREQUENT_ELECTIONS_RESTART_GRACE": "0"}
    exporter = lab.daemon(*cluster.urls, "--interval", "1s", env=no_grace)
    await exporter.next_polls()

    victim.kill()

    await exporter.until(
        lambda scrape: scrape.elections["stream"] >= 6 and scrape.value("meta_peers_healthy") == 2
    )
    elections = [event for event in await exporter.events("election") if event["from"] == victim.name]
    assert {tuple(event["circumstances"]) for event in elections} == {("stopped",)}
    victim.start()
    await exporter.until(lambda scrape: scrape.value("meta_peers_healthy") == 3)
    (finding,) = [own for own in await exporter.findings("frequent_elections") if own["kind"] == "stream"]
    assert f"The suspect is {victim.name}, which stopped." in finding["message"]
    assert finding["suspects"] == [victim.name]


async def leader_of_six_streams(lab):
    """Gives the network, a server that leads them, and the two others with the meta leader first."""
    cluster = lab.servers(3)
    network = await Network.between(lab, cluster)
    await lab.start(cluster)
    meta_leader = cluster.named(await cluster.meta_leader())
    leader, other = cluster.without(meta_leader.name)
    shop = await lab.client([meta_leader])
    for number in range(6):
        await shop.add_stream(f"S{number}")
        await shop.lead_from(leader.name, f"S{number}")
    return network, leader, meta_leader, other


async def test_a_server_that_its_peers_have_not_missed_is_not_said_to_have_stopped(lab):
    network, leader, meta_leader, other = await leader_of_six_streams(lab)
    shop = await lab.client([meta_leader])
    watcher = lab.watch([other.client_url("sys")], checks={"frequent_elections": {"restart_grace": 0}})
    await watcher.until_healthy()
    for number in range(6):
        await shop.lead_from(meta_leader.name, f"S{number}")

    network.cut(leader.name, other.name)

    async def has_one_route():
        return len({route["remote_id"] for route in (await other.get("routez"))["routes"]}) == 1

    await eventually(has_one_route, "the route to close")
    scrape = await watcher.poll()
    assert scrape.findings("server_unreachable", "server_name") == {leader.name}
    assert "stream elections" in watcher.messages("frequent_elections")
    assert "stopped" not in watcher.messages("frequent_elections")


async def test_a_server_that_returns_as_the_same_process_is_no_longer_said_to_have_stopped(lab):
    network, leader, meta_leader, _ = await leader_of_six_streams(lab)
    watcher = lab.watch([meta_leader.client_url("sys")], checks={"frequent_elections": {"restart_grace": 0}})
    await watcher.until_healthy()

    network.isolate(leader.name)
    await watcher.until(lambda _: "stopped" in watcher.messages("frequent_elections"))
    network.heal()

    await watcher.until_healthy()
    assert "stream elections" in watcher.messages("frequent_elections")
    assert "stopped" not in watcher.messages("frequent_elections")

"""Moves at the edges, on real servers: each is safe, skipped or refused."""

import os

import pytest

from nats_balance.demo.servers import eventually
from tests.support import damage
from tests.support.balancing import accounts, add_user
from tests.support.exporter import run_cli
from tests.support.lab import Cluster, link_by_gateways
from tests.support.moving import grown, keep_streams_off, reload_with_tags, streams_held, untagged, update
from tests.support.programs import both_versions, server_program
from tests.support.reversed_ranking import both_rankings
from tests.support.workload import publish

MIB = 2**20
APPLY = ("apply", "--yes", "--pace", "0")
on_2_10 = pytest.mark.parametrize("version", ["2.10"])


async def fill_up(shop, stream, mebibytes):
    for _ in range(2 * mebibytes):
        await shop.publish(stream, os.urandom(MIB // 2))


async def overfull(servers):
    pages = {server.name: await server.get("jsz") for server in servers}
    return [name for name, jsz in pages.items() if jsz["storage"] > jsz["config"]["max_storage"]]


@pytest.mark.lengthy
@both_versions
@both_rankings
async def test_a_candidate_that_is_too_small_is_never_left_to_the_servers_choice(lab, command):
    """n3 has fewer streams than n4, and more consumers. 2.10 prefers it, and 2.15 prefers n4."""
    cluster = untagged(lab.servers(5))
    cluster[4].settings["jetstream"]["max_file_store"] = 4 * MIB
    for server, tags in zip(cluster[1:], (["a", "b"], ["a", "b"], ["a"], ["b"]), strict=True):
        server.settings["server_tags"] = tags

    async def fill(shop):
        await shop.add_stream("BIG")
        await fill_up(shop, "BIG", 8)

    shop = await grown(lab, cluster, 3, fill)
    for stream, tag in (("A", "a"), ("B1", "b"), ("B2", "b")):
        await shop.add_stream(stream, placement={"tags": [tag]})
    for number in range(5):
        await shop.add_consumer("A", f"c{number}")
    for server in cluster[3:]:
        await reload_with_tags(server, ["a", "b"])
    await lab.watch(cluster.urls).until_healthy()
    arguments = (*APPLY, cluster[1].client_url("sys"), "--evacuate", "n0")

    refused = await run_cli(*arguments, command=command)
    assert (refused.code, "the server may pick n4, which has no room" in refused.err) == (3, True), refused
    assert await damage.own_copy(cluster[0], "BIG")

    await keep_streams_off(cluster[4])
    moved = await run_cli(*arguments, command=command)
    assert moved.code == 0, moved
    assert (await damage.messages_on([cluster[3]], "BIG"), await overfull(cluster)) == ([16], [])


@pytest.mark.lengthy
@both_versions
@both_rankings
async def test_untagged_servers_of_unequal_size_are_filled_and_none_overflows(lab, command):
    east, west = untagged(lab.servers(3, "east", "e")), untagged(lab.servers(2, "west", "w"))
    for server in east[1:]:
        server.settings["server_tags"] = ["!jetstream"]
    east[2].settings["jetstream"]["max_file_store"] = 5 * MIB
    link_by_gateways(lab, {"east": east, "west": west})
    everyone = await lab.start(Cluster([*east, *west]))
    shop = await lab.client(east)
    for number, size in enumerate((0, 1, 1, 1, 1, 6)):
        await shop.add_stream(f"S{number}", 1, placement={"cluster": "east"})
        await fill_up(shop, f"S{number}", size)
    for server in east[1:]:
        await reload_with_tags(server, [])
    await lab.watch(everyone.urls).until_healthy()

    result = await run_cli(*APPLY, "--json", "--move-streams", east[0].client_url("sys"), command=command)

    assert result.json["done"], result
    assert (set(await streams_held(SHOP=shop)) <= set(east.names), await overfull(east)) == (True, [])


@pytest.mark.lengthy
@on_2_10
@both_rankings
async def test_tags_that_a_monitoring_port_may_have_kept_never_send_a_stream_to_another_cluster(lab, command):
    east, west = untagged(lab.servers(2, "east", "e")), untagged(lab.servers(2, "west", "w"))
    link_by_gateways(lab, {"east": east, "west": west})
    everyone = await lab.start(Cluster([*east, *west]))
    shop = await lab.client(east)
    await shop.add_stream("S", 1, placement={"cluster": "east"})
    await lab.watch(everyone.urls).until_healthy()
    holder = (await shop.group("S"))["leader"]
    (spare,) = east.without(holder)
    as_owner = (*everyone.urls, "--evacuate", holder, *accounts(east, "shop"))
    as_system = (*as_owner, *accounts(east, "sys"))
    before_any_reload = await run_cli("plan", *as_owner)
    assert before_any_reload.code == 0, before_any_reload

    await keep_streams_off(spare)
    assert "tags" not in await spare.get("varz")
    blind, seeing = [await run_cli(*APPLY, *logins, command=command) for logins in (as_owner, as_system)]
    assert (blind.code, "give the system account" in blind.err) == (3, True), blind
    assert (seeing.code, "has the tag !jetstream" in seeing.err) == (3, True), seeing
    assert await streams_held(SHOP=shop) == {holder: 1}

    await reload_with_tags(spare, [])
    assert (await run_cli(*APPLY, *as_system, command=command)).code == 0
    assert await streams_held(SHOP=shop) == {spare.name: 1}


@on_2_10
async def test_a_consumer_that_a_move_would_rewind_holds_its_stream_back_until_that_is_accepted(lab):
    cluster = lab.servers(3)
    cluster[1].settings["server_tags"] = cluster[2].settings["server_tags"] = ["!jetstream"]
    shop = await lab.client(await lab.start(cluster))
    for stream, policy in (("LAST", "last"), ("NEW", "new")):
        await shop.add_stream(stream, 1)
        await publish(shop, stream, 10)
        await shop.add_consumer(stream, "c", deliver_policy=policy)
    await reload_with_tags(cluster[1], [])
    arguments = (*APPLY, "--json", cluster[1].client_url("sys"), "--evacuate", "n0")

    async def pending():
        return [(await shop.insist(f"CONSUMER.INFO.{stream}.c"))["num_pending"] for stream in ("LAST", "NEW")]

    held = await run_cli(*arguments)
    (skipped,) = held.json["skipped"]
    assert (held.code, skipped["stream"], "--accept SHOP/LAST" in skipped["reason"]) == (1, "LAST", True)
    assert (await streams_held(SHOP=shop), await pending()) == ({"n0": 1, "n1": 1}, [1, 0])

    accepted = await run_cli(*arguments, "--accept", "SHOP/LAST")
    assert (accepted.code, "You accepted this risk: SHOP/LAST/c had reached" in accepted.err) == (0, True), (
        accepted
    )
    assert await pending() == [10, 0]


@pytest.mark.lengthy
async def test_nothing_moves_while_members_are_on_both_sides_of_2_15(lab):
    cluster = lab.servers(3)
    cluster[2].program = server_program("2.10")
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S", 1, placement={"tags": ["is:n0"]})
    await update(shop, "S", placement=None)
    await lab.watch(cluster.urls).until_healthy()

    result = await run_cli(*APPLY, cluster[0].client_url("sys"), "--evacuate", "n0")

    assert (result.code, "when you have upgraded n2" in result.err) == (3, True), result
    assert not any("Requested move" in (server.folder / "log").read_text() for server in cluster)


@pytest.mark.lengthy
@both_versions
async def test_a_move_that_the_server_refuses_is_skipped_and_the_others_are_made(lab):
    async def fill(shop):
        await shop.add_stream("ORIGIN", max_msg_size=100)
        await shop.add_stream("A_MIRROR", subjects=None, mirror={"name": "ORIGIN"}, max_msg_size=100)
        await update(shop, "ORIGIN", max_msg_size=1000)
        await shop.add_stream("PLAIN")

    cluster = lab.servers(4)
    await grown(lab, cluster, 3, fill)
    await lab.watch(cluster.urls).until_healthy()

    result = await run_cli(*APPLY, "--json", cluster[1].client_url("sys"), "--evacuate", "n0")

    done, skipped = (
        [row["stream"] for row in result.json[part] if row["action"] == "move"]
        for part in ("done", "skipped")
    )
    assert (result.code, done, skipped) == (1, ["ORIGIN", "PLAIN"], ["A_MIRROR"]), result
    assert [bool(await damage.own_copy(cluster[0], name)) for name in (*done, *skipped)] == [
        False,
        False,
        True,
    ]


@pytest.mark.lengthy
async def test_a_new_copy_that_came_out_different_is_not_called_moved(lab):
    """Nothing shows that a stream had a transform a moment ago."""

    async def fill(shop):
        await shop.add_stream("S", subject_transform={"src": "S", "dest": "a.longer.subject"})
        await publish(shop, "S", 10)
        await update(shop, "S", subject_transform=None)

    cluster = lab.servers(4)
    await grown(lab, cluster, 3, fill)

    result = await run_cli(*APPLY, cluster[1].client_url("sys"), "--evacuate", "n0")

    old, new = [(await damage.own_copy(server, "S"))["state"]["bytes"] for server in (cluster[1], cluster[3])]
    assert (result.code, "moved, but not intact" in result.out) == (1, True), result
    assert f"differs by {old - new} B" in result.out


@pytest.mark.lengthy
@both_versions
async def test_a_copy_that_someone_elses_move_gave_other_subjects_is_found(lab):
    transform = {"src": "NEW", "dest": "a.longer.subject"}

    async def fill(shop):
        await shop.add_stream("OLD", subject_transform={"src": "OLD", "dest": "another.subject"})
        await shop.add_stream("NEW")
        for stream in ("OLD", "NEW"):
            await publish(shop, stream, 10)
        await update(shop, "NEW", subject_transform=transform)

    cluster = lab.servers(4)
    shop = await grown(lab, cluster, 3, fill)
    watcher, system = lab.watch(cluster.urls), await lab.client(cluster, "sys")
    await watcher.until_healthy()
    for stream in ("OLD", "NEW"):
        # A change of leader would compact the log.
        source = min({"n0", "n1"} - {(await shop.group(stream))["leader"]})
        await system.insist(f"ACCOUNT.STREAM.MOVE.SHOP.{stream}", {"server": source})

    scrape = await watcher.until(lambda scrape: scrape.findings("replica_diverged", "stream"))

    assert scrape.findings("replica_diverged", "stream", "server_name") == {("NEW", "n3")}
    assert "the same sequences take" in watcher.messages("replica_diverged")


async def test_a_login_that_may_not_move_is_told_which_subject_it_needs_without_a_timeout(lab):
    cluster = lab.servers(3)
    add_user(cluster, "SYS", "reader", publish=["$SYS.REQ.SERVER.>"])
    add_user(cluster, "SHOP", "deaf", subscribe=["nothing"])
    add_user(cluster, "SHOP", "mover", publish=["$JS.API.ACCOUNT.STREAM.MOVE.SHOP.*"])
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S", 1)
    holder = (await shop.group("S"))["leader"]
    # Whatever waited for this timeout would fail the test by its own.
    arguments = (
        "apply",
        cluster[0].client_url("reader"),
        "--timeout",
        "1h",
        "--evacuate",
        holder,
        "--account",
    )

    refused = await run_cli(*arguments, f"SHOP={cluster[0].client_url('deaf')}")
    assert (refused.code, "Give the system account" in refused.err) == (3, False)
    assert "publish to $JS.API.ACCOUNT.STREAM.MOVE.SHOP.*" in refused.err
    assert "subscribe to _INBOX.>" in refused.err

    warned = await run_cli(*arguments, f"SHOP={cluster[0].client_url('mover')}", stdin="n\n")
    assert "publish to $JS.API.ACCOUNT.STREAM.CANCEL_MOVE.SHOP.*" in warned.out
    assert await eventually(lambda: damage.own_copy(cluster.named(holder), "S"), "the stream where it was")

"""Limits on real servers: what the checks say about them, and what a plan does at them."""

import os

import pytest

from nats_balance.demo.servers import eventually, until_admitted
from tests.support import damage
from tests.support.credentials import Operator, write_creds
from tests.support.exporter import run_cli
from tests.support.lab import Cluster, link_by_gateways
from tests.support.moving import grown, streams_held
from tests.support.reversed_ranking import both_rankings
from tests.support.workload import publish

pytestmark = pytest.mark.lengthy

MIB = 2**20
both = pytest.mark.parametrize("version", ["2.10", "newest"])


@both
@both_rankings
async def test_in_a_supercluster_no_stream_leaves_a_full_cluster(lab, command):
    east, west = lab.servers(4, "east", "e"), lab.servers(3, "west", "w")
    for server in (*east, *west):
        del server.settings["server_tags"]
    east[3].settings["jetstream"]["max_file_store"] = 10 * MIB
    link_by_gateways(lab, {"east": east, "west": west})
    everyone = await lab.start(Cluster([*east, *west]))
    shop, system = await lab.client(east), await lab.client(east, "sys")
    await shop.add_stream("PINNED", max_bytes=20 * MIB, placement={"cluster": "east"})
    await lab.watch(everyone.urls).until_healthy()
    target = east[1].client_url("sys")

    refused = await run_cli("apply", "--yes", "--evacuate", "e0", target, command=command)
    evened = await run_cli("apply", "--yes", "--move-streams", target, command=command)
    room = await run_cli("what-if", "--json", "--lose-server", "e0", target)

    assert (refused.code, evened.code, room.json["has_room"]) == (3, 0, False)
    assert "SHOP/PINNED cannot leave e0: e3 has no room to reserve its max_bytes" in refused.err
    assert set(await streams_held(SHOP=shop)) == {"e0", "e1", "e2"}

    # What the refusal has prevented.
    await system.request("ACCOUNT.STREAM.MOVE.SHOP.PINNED", {"server": "e0"})
    await eventually(lambda: damage.own_copy(west[0], "PINNED"), "the stream to leave its cluster")


async def test_a_move_in_a_domain_with_the_owners_least_permissions(lab):
    cluster = lab.servers(3)
    allowed = [f"$JS.API.ACCOUNT.STREAM.{verb}.SHOP.*" for verb in ("MOVE", "CANCEL_MOVE")]
    for server in cluster:
        server.settings["jetstream"]["domain"] = "hub"
        mover = {"user": "mover", "password": "mover", "permissions": {"publish": allowed}}
        server.settings["accounts"]["SHOP"]["users"].append(mover)
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S", replicas=1)
    await publish(shop, "S", 10)
    holder = (await shop.group("S"))["leader"]
    apply = ("apply", "--yes", "--evacuate", holder, "--timeout", "3s", *cluster.urls, "--account")

    wrong = await run_cli(*apply, f"SHOP={cluster[0].client_url('bank')}")
    assert (wrong.code, (await shop.group("S"))["leader"]) == (3, holder)
    right = await run_cli(*apply, f"SHOP={cluster[0].client_url('mover')}")
    assert right.code == 0, right
    assert (await shop.group("S"))["leader"] != holder
    assert (await shop.insist("STREAM.INFO.S"))["state"]["messages"] == 10


@both
async def test_a_dead_server_is_replaced_as_the_guide_says(lab):
    cluster = lab.servers(4)
    newcomer = cluster.pop()

    async def fill(shop):
        await shop.add_stream("S")
        await publish(shop, "S", 10)

    await grown(lab, cluster, 3, fill)
    cluster[0].kill()
    newcomer.start()
    remaining = Cluster([*cluster[1:], newcomer])
    await until_admitted(remaining)
    await (await lab.client(remaining, "sys")).insist("SERVER.REMOVE", {"peer": "n0"})

    await damage.until_copies_hold(remaining, "S", 10, 10, 10)
    await lab.watch(remaining.urls).until_healthy()


async def test_placement_headroom_warns_before_creations_fail(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["jetstream"] |= {"max_file_store": 100 * MIB, "limits": {"max_ha_assets": 10}}
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S", max_bytes=80 * MIB)
    watcher = lab.watch(cluster.urls)
    assert (await watcher.until_healthy()).status("placement_headroom") == "ok"

    await shop.add_stream("MORE", replicas=1, max_bytes=15 * MIB, placement={"tags": ["is:n1"]})
    scrape = await watcher.until(lambda scrape: scrape.status("placement_headroom") == "warning")
    assert scrape.findings("placement_headroom", "server_name", "storage") == {("n1", "file")}
    assert scrape.value("server_storage_reserved_bytes", server_name="n1", storage="file") == 95 * MIB
    too_large = {"name": "X", "num_replicas": 3, "max_bytes": 10 * MIB}

    async def is_refused():
        # The meta leader hears of a reservation up to 10 s late.
        reply = await shop.request("STREAM.CREATE.X", too_large)
        await shop.request("STREAM.DELETE.X")
        return "error" in reply

    await eventually(is_refused, "a stream that does not fit to be refused")

    for number in range(8):
        await shop.add_consumer("S", f"c{number}")
    scrape = await watcher.until(
        lambda scrape: len(scrape.select("finding", check="placement_headroom")) == 4
    )
    assert scrape.by_server("server_ha_assets") == dict.fromkeys(cluster.names, 9)


async def fill_until_refused(account, watcher):
    """Gives the statuses of account_pressure, in order."""
    statuses = []
    for _ in range(400):
        reply = await account.publish("S", os.urandom(10_000))
        status = (await watcher.poll()).status("account_pressure")
        if status not in statuses:
            statuses.append(status)
        if "resource limits exceeded" in str(reply):
            return statuses
    raise AssertionError("the account has no limit")


@both
async def test_account_pressure_is_critical_by_the_time_that_publishes_fail(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["accounts"]["SHOP"]["jetstream"] = {"max_file": 3 * MIB}
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    assert (await fill_until_refused(shop, watcher))[0] == "ok"

    scrape = await watcher.until(lambda scrape: scrape.status("account_pressure") == "critical")
    assert scrape.findings("account_pressure", "account", "storage") == {("SHOP", "file")}
    assert scrape.value("account_storage_limit_bytes", account="SHOP") == 3 * MIB


@both
async def test_account_pressure_with_tiered_limits(lab):
    cluster, operator = lab.servers(3), Operator()
    account = operator.account("TIERED", tiers={"R1": 100 * MIB, "R3": MIB})
    for server in cluster:
        operator.govern(server)
    await lab.start(cluster)
    url = f"nats://127.0.0.1:{cluster[0].client_port}"
    client = await lab.client_by_creds(cluster, write_creds(lab.folder / "user.creds", account))
    await client.add_stream("S")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    assert await fill_until_refused(client, watcher) == ["ok", "warning", "critical"]

    system = lab.watch([url], nats={"creds_file": write_creds(lab.folder / "sys.creds", operator.system)})
    for scrape in (watcher.scrape, await system.until_healthy()):
        assert scrape.findings("account_pressure", "account") == {account.public}
        assert scrape.by("tier", "account_storage_limit_bytes") == {"R1": 100 * MIB, "R3": 3 * MIB}

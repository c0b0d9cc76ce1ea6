"""What is assigned, against what runs: from the owners' lists, and from what the exporter has seen."""

import asyncio

import pytest

from nats_balance.demo.servers import eventually, until_formed
from nats_balance.transport.connector import Connector
from tests.support import damage
from tests.support.clock import SimulatedClock
from tests.support.exporter import run_cli
from tests.support.gate import gate, reasons
from tests.support.programs import both_versions, server_program
from tests.support.workload import add_consumer_on, meta_leader_among, publish, unreadable, until_established


def on(server):
    return {"replicas": 1, "placement": {"tags": [f"is:{server.name}"]}}


def owners(server, *users):
    return [f"--account={user.upper()}={server.client_url(user)}" for user in users or ("shop", "bank")]


async def with_a_victim(lab, size):
    """Returns the cluster, a server that does not lead the meta group, and the others."""
    cluster = await lab.cluster(size)
    victim = cluster.without(await cluster.meta_leader())[0]
    return cluster, victim, cluster.without(victim.name)


async def until_missed(lab, cluster):
    await lab.watch(cluster.urls).until(lambda scrape: scrape.value("meta_peers_healthy") == len(cluster) - 1)


@both_versions
async def test_a_dead_servers_r1_streams_from_the_question_about_its_removal_to_their_restoring(lab):
    cluster, victim, others = await with_a_victim(lab, 4)
    shop, system = await lab.client(others), await lab.client(others, "sys")
    for stream in ("TAGGED", "FREE"):
        await shop.add_stream(stream, **on(victim))
        await publish(shop, stream, 10)
    await shop.insist("STREAM.UPDATE.FREE", {"name": "FREE", "subjects": ["FREE"], "num_replicas": 1})
    await until_established(shop, "FREE")
    saw_them = lab.watch(cluster.urls)
    await saw_them.until_healthy()
    victim.stop()
    await saw_them.until(lambda scrape: scrape.findings("stream_unavailable", "stream") == {"TAGGED", "FREE"})
    never_saw_them = lab.daemon(*cluster.urls, "--interval", "0.2s")
    await never_saw_them.until(lambda scrape: scrape.value("meta_peers_healthy") == 3)

    ask = ("can-remove", "--server", victim.name, *cluster.urls)
    blind, informed = await asyncio.gather(run_cli(*ask), run_cli(*ask, *owners(others[0])))
    assert (blind.code, informed.code) == (3, 1)
    assert "would destroy SHOP/FREE and SHOP/TAGGED" in informed.out
    assert "guide_replace_server" in informed.out
    assert "--evacuate" not in informed.out

    await system.insist("SERVER.REMOVE", {"peer": victim.name})
    await never_saw_them.until(lambda scrape: scrape.findings("sequence_regressed", "stream") == {"FREE"})
    await saw_them.until(lambda scrape: scrape.findings("sequence_regressed", "stream") == {"TAGGED", "FREE"})
    (finding,) = await never_saw_them.findings("sequence_regressed")
    assert f"its only server, {victim.name}, was removed" in finding["message"]
    await shop.group("FREE")
    await never_saw_them.next_polls()
    assert await never_saw_them.events("move") == []
    report = await run_cli("check", "--json", *others.urls, *owners(others[0], "shop"))
    assert report.findings("stream_unavailable", "stream", "severity") == {("TAGGED", "critical")}
    assert "stream is offline" in report.json["headline"]

    # The guide's restore: a server without a cluster reads the old disk, and deleting frees the names.
    del victim.settings["cluster"]
    victim.start()
    await until_formed([victim])
    assert await unreadable(await lab.client([victim]), "FREE", range(1, 11)) == []
    victim.stop()
    for stream in ("TAGGED", "FREE"):
        await shop.request(f"STREAM.DELETE.{stream}")
        await shop.add_stream(stream, 1)
    await never_saw_them.until(lambda scrape: scrape.status("sequence_regressed") == "ok")
    assert (await run_cli("check", *others.urls, *owners(others[0], "shop"))).code == 0


async def test_two_tenants_with_one_stream_of_the_same_name_are_told_apart(lab):
    cluster, victim, others = await with_a_victim(lab, 3)
    await (await lab.client(others)).add_stream("ORDERS", **on(victim))
    await (await lab.client(others, "bank")).add_stream("ORDERS", **on(others[0]))
    victim.kill()
    await until_missed(lab, cluster)

    right, mixed_up = await asyncio.gather(
        run_cli("check", "--json", *cluster.urls, *owners(others[0])),
        run_cli("check", "--json", *cluster.urls, f"--account=SHOP={others[0].client_url('bank')}"),
    )

    assert (right.findings("stream_unavailable", "account", "stream"), right.json["notices"]) == (
        {("SHOP", "ORDERS")},
        [],
    )
    assert mixed_up.findings("stream_unavailable", "stream") == set()
    assert "belong to another account" in mixed_up.json["notices"][0]


@both_versions
async def test_an_r1_durable_on_a_dead_server_is_unavailable_and_a_watcher_is_not(lab):
    cluster, victim, others = await with_a_victim(lab, 3)
    shop = await lab.client(others)
    for stream, durable in (("ORDERS", True), ("WATCHED", False)):
        await shop.add_stream(stream)
        await add_consumer_on(shop, victim.name, stream, "c", durable)
    logins = {"SHOP": {"url": others[0].client_url("shop")}}
    watchers = lab.watch(cluster.urls), lab.watch(cluster.urls, accounts=logins)
    for watcher in watchers:
        await watcher.until_healthy()

    victim.stop()

    for watcher in watchers:
        await watcher.until(lambda scrape: scrape.status("stream_unavailable") == "critical")
    report = await run_cli("check", "--json", *cluster.urls, *owners(others[0], "shop"))
    for watcher in watchers:
        found = (await watcher.poll()).findings("stream_unavailable", "stream", "kind", "server_name")
        assert found == {("ORDERS", "consumer", victim.name)}
    # An owner's list does not say which of them is durable.
    assert report.findings("stream_unavailable", "stream", "severity") == {
        ("ORDERS", "warning"),
        ("WATCHED", "warning"),
    }
    victim.start()
    await watchers[1].until(lambda scrape: scrape.status("stream_unavailable") == "ok")


@both_versions
async def test_names_that_come_and_go_between_the_two_readings_of_every_poll_are_not_lost(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("S")

    async def are_gone():
        pages = [await server.get("jsz") for server in cluster]
        return [(page["streams"], page["consumers"]) for page in pages] == [(1, 0)] * 3

    class CreatesThemFirst(Connector):
        """The owner logs in after the servers have been read."""

        async def connect(self, login, timeout):
            await shop.add_stream("BRIEF", 1)
            await shop.add_consumer("S", "brief", num_replicas=1)
            return await super().connect(login, timeout)

    clock, accounts = SimulatedClock(), {"SHOP": {"url": cluster[0].client_url("shop")}}
    watcher = lab.watch(cluster.urls, clock=clock, connector=CreatesThemFirst(), accounts=accounts)
    for _ in range(6):
        clock.seconds += 600  # So that the lists are due.
        await watcher.poll()
        assert watcher.messages("stream_unavailable") == ""
        await shop.insist("STREAM.DELETE.BRIEF")
        await shop.insist("CONSUMER.DELETE.S.brief")
        await eventually(are_gone, "the servers to drop both")


async def test_the_first_releases_permissions_leave_things_out_with_a_notice_and_nothing_unknown(lab):
    cluster = lab.servers(3)
    pages = ("VARZ", "JSZ", "RAFTZ", "HEALTHZ", "ROUTEZ", "GATEWAYZ", "ACCOUNTZ")
    allowed = {
        "SYS": [f"$SYS.REQ.SERVER.*.{page}" for page in pages],
        "SHOP": [
            "$JS.API.INFO",
            "$JS.API.STREAM.NAMES",
            "$JS.API.STREAM.INFO.*",
            "$JS.API.CONSUMER.INFO.*.*",
        ],
    }
    for server in cluster:
        for account, subjects in allowed.items():
            name = f"old{account.lower()}"
            user = {"user": name, "password": name, "permissions": {"publish": subjects}}
            server.settings["accounts"][account]["users"].append(user)
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("S")
    await shop.add_consumer("S", "c")
    logins = cluster[0].client_url("oldsys"), f"--account=SHOP={cluster[0].client_url('oldshop')}"

    report, yes = await asyncio.gather(
        run_cli("check", "--json", *logins), run_cli("can-restart", "--server", "n1", *logins)
    )

    assert (report.code, yes.code, {check["status"] for check in report.json["checks"]}) == (0, 0, {"ok"})
    subscriptions, consumers = report.json["notices"]
    assert "stream_not_listening" in subscriptions
    assert "$SYS.REQ.SERVER.*.SUBSZ" in subscriptions
    assert "$JS.API.CONSUMER.NAMES.*" in consumers


async def term_of_meta_leader(servers):
    for server in servers:
        node = (await server.get("raftz?acc=SYS") or {}).get("SYS", {}).get("_meta_", {})
        if node.get("state") == "LEADER":
            return node["term"]
    return None


async def start_empty_in_term(lab, servers, term):
    """An old server keeps its strays only where the new meta group has its own term.

    In an earlier one it wins the election and restores its assignments. In a later one it drops its copies.
    """

    async def is_in_that_term():
        now = await term_of_meta_leader(servers)
        if now and now < term:
            await (await lab.client(servers[:1], "sys")).request("META.LEADER.STEPDOWN")
        elif now and now > term:
            start_empty()
        return now == term

    def start_empty():
        for server in servers:
            server.kill()
        for server in servers:
            damage.wipe(server)
            server.start()

    start_empty()
    await eventually(is_in_that_term, f"a meta leader in term {term}", 90)


@pytest.mark.parametrize("version", ["2.10"])
async def test_copies_from_before_two_volumes_were_lost_are_named_as_strays(lab):
    cluster = await lab.cluster()
    shop, old = await lab.client(cluster[:1]), cluster[2]
    await shop.add_stream("S")
    await shop.add_stream("FORGOTTEN", **on(old))
    await publish(shop, "S", 500, size=10)
    await publish(shop, "FORGOTTEN", 5)
    await until_established(shop, "FORGOTTEN")
    await damage.until_copies_hold(cluster, "S", 500, 500, 500)
    term = await eventually(lambda: term_of_meta_leader(cluster), "a meta leader")
    # A clean stop of these would hand the meta group over, in a new term.
    for server in cluster[:2]:
        server.kill()
    old.stop()
    await start_empty_in_term(lab, cluster[:2], term)
    await shop.add_stream("S", 2)
    await publish(shop, "S", 3)
    old.start()
    await damage.until_copies_hold(cluster, "S", 3, 3, 500)
    await lab.watch(cluster.urls).until(lambda scrape: scrape.value("meta_peers_healthy") == 3)

    blind, informed, no = await asyncio.gather(
        run_cli("check", "--json", *cluster.urls),
        run_cli("check", "--json", *cluster.urls, *owners(cluster[0])),
        run_cli("can-restart", "--json", "--server", "n2", *cluster.urls, *owners(cluster[0])),
    )

    assert blind.findings("replica_diverged", "stream", "server_name") == {("S", "n2")}
    assert "stray copy on n2: it holds 500 messages in Raft group" in blind.json["headline"]
    assert blind.findings("group_degraded", "stream") == set()
    assert informed.findings("replica_diverged", "stream") == {("S",), ("FORGOTTEN",)}
    assert (no.code, [row["stream"] for row in no.json["blocking"]]) == (1, ["FORGOTTEN", "S"])

    # The runbook's repair.
    old.stop()
    (old.folder / "jetstream").rename(old.folder / "saved")
    old.start()
    await until_formed(cluster)
    await publish(shop, "S", 1)
    await damage.until_copies_hold(cluster, "S", 4, 4, None)
    assert (await run_cli("check", *cluster.urls, *owners(cluster[0]))).code == 0


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.11"])
async def test_a_stream_that_the_meta_leader_has_forgotten_is_kept_by_the_advice(lab):
    cluster = lab.servers(5)
    holders, forgetful, login = cluster.without("n3", "n4"), cluster[3], owners(cluster[4], "shop")
    for server in holders:
        server.settings["server_tags"].append("holder")
    await lab.start(cluster)
    shop, system = await lab.client(cluster[4:]), await lab.client(cluster[4:], "sys")
    await shop.add_stream("S", placement={"tags": ["holder"]})
    await publish(shop, "S", 5)
    await damage.make_forget(forgetful, shop, "S")
    await until_formed(cluster)
    await meta_leader_among(system, cluster[4:], [forgetful.name])

    report, no = await asyncio.gather(
        run_cli("check", "--json", *cluster.urls, *login), gate("n0", cluster, *login)
    )

    assert report.findings("replica_diverged", "stream", "server_name") == {
        ("S", own) for own in holders.names
    }
    assert "the meta leader does not list it, and it holds 5 messages" in report.json["headline"]
    assert reasons(no) == {("stray", None, None, "S")}
    remedies = {own["remedy"] for check in report.json["checks"] for own in check["findings"]}
    assert no.json["reasons"][0]["step"] in remedies
    assert no.json["reasons"][0]["step"].startswith("Remove nothing yet")

    # The runbook's repair.
    await meta_leader_among(system, cluster[4:], holders.names)
    assert (await gate(forgetful.name, cluster, *login, "--wait", "60s")).code == 0
    await asyncio.to_thread(forgetful.stop)
    damage.forget_assignments(forgetful)
    forgetful.start()
    await until_formed(cluster)
    await meta_leader_among(system, cluster[4:], [forgetful.name])
    assert "S" in (await shop.insist("STREAM.NAMES"))["streams"]
    assert (await gate("n0", cluster, *login, "--wait", "60s")).code == 0
    await damage.until_copies_hold(holders, "S", 5, 5, 5)


@pytest.mark.lengthy
@pytest.mark.parametrize("version", ["2.12"])
async def test_a_server_that_was_rolled_back_may_not_be_removed_with_the_stream_that_it_hides(lab):
    older = server_program("2.11")
    cluster, victim, others = await with_a_victim(lab, 3)
    shop = await lab.client(others)
    await shop.add_stream("ATOMIC", allow_atomic=True, **on(victim))
    await publish(shop, "ATOMIC", 3)
    await until_established(shop, "ATOMIC")
    victim.stop()
    victim.program = older
    victim.start()

    async def has_settled():
        row = await run_cli("server", victim.name, "--json", *cluster.urls)
        return (row.json["uptime_seconds"] or 0) > 15

    await eventually(has_settled, "the older server to learn what it holds")
    ask = ("can-remove", "--server", victim.name, *cluster.urls)
    blind, informed, report = await asyncio.gather(
        run_cli(*ask),
        run_cli(*ask, *owners(others[0])),
        run_cli("check", "--json", *cluster.urls, *owners(others[0])),
    )

    assert (blind.code, "give --account" in blind.out) == (3, True)
    assert (informed.code, "too old to run SHOP/ATOMIC" in informed.out) == (1, True)
    assert report.findings("asset_not_running", "stream", "severity") == {("ATOMIC", "critical")}
    victim.stop()
    victim.program = lab.program
    victim.start()
    assert await unreadable(shop, "ATOMIC", (1, 2, 3)) == []

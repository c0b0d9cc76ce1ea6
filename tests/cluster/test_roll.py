"""`roll` on real servers."""

import asyncio
import signal
from pathlib import Path

import pytest

from nats_balance.demo.servers import eventually, join, until_formed
from tests.support.balancing import pile_up
from tests.support.damage import own_copy, wipe
from tests.support.exporter import run_cli
from tests.support.lab import Cluster, link_by_gateways, pods
from tests.support.ledger import Ledger
from tests.support.programs import server_program
from tests.support.rolling import QUICK, Operator, expected_order, start, statuses, stop_gently
from tests.support.workload import ask_the_api, leaders, publish

lengthy = pytest.mark.lengthy
RESTARTED, UNTOUCHED = ("restarted", "healthy"), ("not_begun", "healthy")


async def test_it_restarts_each_in_turn_through_one_address_and_evens_out_the_leaders(lab):
    cluster, operator = await start(lab, lab.servers(3))
    shop = await pile_up(lab, cluster, streams=6)
    streams = {"QUEUE": {"retention": "workqueue"}, "R1": {"replicas": 1}, "PAIR": {"replicas": 2}}
    for name, config in streams.items():
        await shop.add_stream(name, **config)
    ledger = Ledger(shop, streams)
    await ledger.add_consumers()
    exporter = lab.daemon(*cluster.urls, "--interval", "1s")
    await exporter.until_ready()
    order, entry = await expected_order(cluster), cluster[0]
    led, second_runs = {}, []

    async def look_and_restart(server):
        facts = await ask_the_api(SHOP=shop)
        led[server.name] = [own.stream for own in facts if own.leader == server.name and len(own.members) > 1]
        led[server.name] += ["meta"] * (await cluster.meta_leader() == server.name)
        await stop_gently(server)
        if server is entry:
            others = cluster.without(entry.name)
            second_runs.append(await run_cli("apply", "--yes", others[0].client_url("sys"), env=QUICK))
        server.start()
        return 0

    operator.instead = dict.fromkeys(cluster.names, look_and_restart)
    async with ledger.under_load():
        result = await operator.roll(
            "--yes", entry.client_url("sys"), f"--account=SHOP={entry.client_url('shop')}"
        )
        assert result.code == 0, result.err
        await ledger.until_all_work()

    assert (operator.asked, operator.unhealthy_when_asked) == (order, [])
    assert led == {name: [] for name in cluster.names}
    assert statuses(result) == dict.fromkeys(cluster.names, RESTARTED)
    assert {row["stream"] for own in result.json["servers"] for row in own["interrupted"]} >= {"R1", "PAIR"}
    assert result.err.index("would pause") < result.err.index("Restarting")
    assert await ledger.lost() == []
    counts = leaders(await ask_the_api(SHOP=shop), "stream")
    assert sorted(counts[name] for name in cluster.names) == [2, 3, 3]
    (second,) = second_runs
    assert (second.code, "another run holds the lock" in second.out) == (1, True), second

    await exporter.next_polls(3)
    assert [event["change"] for event in await exporter.events("operation")] == ["began", "ended"]
    assert await exporter.findings("frequent_elections") == []


@lengthy
@pytest.mark.parametrize("fault", ["fails", "hangs", "does nothing", "leaves it down", "another dies"])
async def test_it_stops_and_says_what_state_each_server_is_in(lab, fault):
    cluster, operator = await start(lab, lab.servers(3))
    await pile_up(lab, cluster, streams=3)
    first, second, third = await expected_order(cluster)
    released = asyncio.Event()
    lab.stack.callback(released.set)

    async def go_wrong(server):
        if fault == "hangs":
            await released.wait()
        elif fault == "leaves it down":
            await stop_gently(server)
        elif fault == "another dies":
            cluster.named(first).kill()
            await asyncio.to_thread(server.stop)
            server.start()
        return 7 if fault == "fails" else 0

    operator.instead[second] = go_wrong
    arguments = ("--yes", *cluster.urls, "--wait=25s", "--command-timeout=20s")
    result = await operator.roll(*arguments)

    reason = {
        "fails": f"the command for {second} exited with 7",
        "hangs": "took more than 20 s",
        "does nothing": "is still the same process",
        "leaves it down": f"{second} has not recovered within 25 s (--wait): it does not answer yet",
        "another dies": f"the cluster got worse: no data from {first}",
    }[fault]
    assert (result.code, reason in result.json["stopped"]) == (1, True), result.err
    assert operator.asked == [first, second]
    found = statuses(result)
    assert (found[first][0], found[third][0]) == ("restarted", "not_begun")
    # A server can recover before the other's silence has lasted.
    is_done = found[second][0] == "restarted" and fault == "another dies"
    assert is_done or found[second][0] == "unfinished"
    assert [name for name in found if found[name][1] == "down"] == [
        own.name for own in cluster if not own.running
    ]
    script = str(lab.folder / "restart.py").encode()
    assert not [file for file in Path("/proc").glob("[0-9]*/cmdline") if script in read_if_there(file)]

    # Without a login the servers remember nothing, so its last line says what to add.
    advice = result.err.split()[-1]
    assert advice == f"--skip={first}" + f",{second}" * is_done
    for server in cluster:
        if not server.running:
            server.start()
    again = await operator.roll(*arguments, advice)
    assert (again.code, sorted(operator.asked[2:])) == (0, sorted([second, third][is_done:])), again.err


def read_if_there(file):
    try:
        return file.read_bytes()
    except OSError:
        return b""


@lengthy
async def test_with_a_server_dead_it_restarts_nothing_even_where_a_quorum_would_remain(lab):
    cluster, operator = await start(lab, lab.servers(5))
    cluster[4].kill()

    result = await operator.roll("--yes", *cluster.urls)

    assert (result.code, operator.asked) == (3, [])
    assert "no data from n4" in result.json["stopped"]
    assert statuses(result) == dict.fromkeys(cluster.names[:4], UNTOUCHED) | {"n4": ("not_begun", "down")}


@lengthy
async def test_what_would_block_the_last_server_stops_it_before_the_first(lab):
    cluster, operator = await start(lab, lab.servers(3))
    shop, last = await lab.client(cluster), await cluster.meta_leader()
    await shop.add_stream("CACHE", 1, storage="memory", placement={"tags": [f"is:{last}"]})
    await publish(shop, "CACHE", 3)

    refused = await operator.roll("--yes", *cluster.urls)
    assert (refused.code, operator.asked) == (3, [])
    assert [row["server"] for row in refused.json["servers"] if row["blocking"]] == [last]
    assert "--accept=SHOP/CACHE" in refused.err

    wrong = f"--account=SHOP=nats://shop:wrong@127.0.0.1:{cluster[0].client_port}"
    assert (await operator.roll("--yes", *cluster.urls, "--accept=SHOP/CACHE", wrong)).code == 3
    declined = await operator.roll(*cluster.urls, "--accept=SHOP/CACHE", stdin="n\n")
    assert (declined.code, operator.asked, "at stake" in declined.err) == (1, [], True)

    accepted = await operator.roll(*cluster.urls, "--accept=SHOP/CACHE", stdin="y\n")
    assert (accepted.code, len(operator.asked)) == (0, 3), accepted.err


@lengthy
async def test_a_command_that_loses_the_disk_or_brings_another_version_is_run_only_once(lab):
    cluster, operator = await start(lab, lab.servers(3))
    shop, (first, *_) = await lab.client(cluster), await expected_order(cluster)
    await shop.add_stream("ALONE", 1, placement={"tags": [f"is:{first}"]})
    await publish(shop, "ALONE", 5)

    result = await operator.roll("--yes", *cluster.urls, "--to-version=v9.1")
    assert (result.code, operator.asked) == (1, [first])
    assert "and not as 9.1" in result.json["stopped"]

    async def lose_the_disk(server):
        await stop_gently(server)
        wipe(server)
        server.start()
        return 0

    operator.instead[first] = lose_the_disk
    result = await operator.roll("--yes", *cluster.urls, f"--skip={','.join(cluster.without(first).names)}")
    assert (result.code, "SHOP/ALONE" in result.json["stopped"]) == (1, True), result.err
    assert (await own_copy(cluster.named(first), "ALONE")).get("state", {}).get("messages", 0) == 0


@lengthy
async def test_a_server_may_stay_away_for_long_with_its_pairs_and_the_only_seed(lab):
    cluster, operator = await start(lab, pods(lab, 3))
    shop = await lab.client(cluster)
    for number in range(4):
        await shop.add_stream(f"PAIR{number}", 2)

    async def come_back_late(server):
        await asyncio.to_thread(server.kill)
        # It is the absence that is tested: longer than the cluster may be unhealthy for any other cause.
        await asyncio.sleep(35)
        server.start()
        return 0

    operator.instead["nats-0"] = come_back_late
    result = await operator.roll("--yes", cluster[0].monitor_url, "--discover")

    assert (result.code, sorted(operator.asked)) == (0, cluster.names), result.err


@lengthy
async def test_it_takes_the_lock_again_where_its_login_leads_to_one_server_only(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["cluster"]["no_advertise"] = True
    cluster, operator = await start(lab, cluster)
    entry = cluster.named((await expected_order(cluster))[0])
    login, second_runs = f"--account=SHOP={entry.client_url('shop')}", []

    async def try_another_run(server):
        second_runs.append((await run_cli("apply", "--yes", *cluster.urls, login, env=QUICK)).out)
        return await operator.restart(server)

    operator.instead = dict.fromkeys(cluster.names, try_another_run)
    result = await operator.roll("--yes", *cluster.urls, login)

    assert result.code == 0, result.err
    assert f"The logins reach only {entry.name}" in result.err
    assert ["another run holds the lock" in out for out in second_runs] == [True] * 3


@lengthy
async def test_an_interrupt_lets_the_command_finish_and_a_name_stays_one_word(lab):
    names = ["a;touch${IFS}x", "b'\"$(id)", "c{server}"]
    cluster = Cluster(lab.server(f"n{number}") for number in range(3))
    for server, name in zip(cluster, names, strict=True):
        server.name = server.settings["server_name"] = name
    join("east", cluster)
    cluster, operator = await start(lab, cluster)
    first, *others = await expected_order(cluster)

    async def interrupt(server):
        roll.send_signal(signal.SIGINT)
        await asyncio.to_thread(roll.wait)
        return await operator.restart(server)

    operator.instead[first] = interrupt
    before = cluster.named(first).process
    roll = operator.start_roll("--yes", cluster[0].client_url("sys"))

    async def restarted():
        return cluster.named(first).process is not before

    await eventually(restarted, "the command to finish")
    assert roll.returncode == 1
    assert "its command goes on" in (lab.folder / "roll.log").read_text()
    await until_formed(cluster)
    assert (await operator.roll("--yes", cluster[0].client_url("sys"))).code == 0
    assert sorted(operator.asked[1:]) == sorted(others)


@lengthy
@pytest.mark.parametrize("version", ["2.10"])
async def test_a_standalone_server_is_upgraded_once(lab):
    cluster, _ = await start(lab, Cluster([lab.server("alone")]))
    await (await lab.client(cluster)).add_stream("S", 1)
    operator = await Operator.of(lab, cluster, server_program("newest"))

    upgraded = await operator.roll("--yes", *cluster.urls)
    version = upgraded.json["servers"][0]["version"]
    again = await operator.roll("--yes", *cluster.urls, "--to-version", version)

    assert (upgraded.code, again.code, operator.asked) == (0, 0, ["alone"])
    assert version == (await cluster[0].get("varz"))["version"]
    assert statuses(again) == {"alone": ("skipped", "healthy")}


@lengthy
async def test_it_waits_blind_while_its_only_way_in_is_away(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["cluster"]["no_advertise"] = True
    cluster, operator = await start(lab, cluster)

    async def come_back_late(server):
        await stop_gently(server)
        # Longer than the cluster may be unhealthy.
        await asyncio.sleep(25)
        server.start()
        return 0

    operator.instead["n0"] = come_back_late
    result = await operator.roll("--yes", cluster[0].client_url("sys"))

    assert (result.code, sorted(operator.asked)) == (0, cluster.names), result.err


@lengthy
async def test_a_supercluster_is_rolled_through_the_system_account(lab):
    clusters = {name: lab.servers(3, name, prefix=name[0]) for name in ("east", "west")}
    link_by_gateways(lab, clusters)
    cluster, operator = await start(lab, Cluster([*clusters["east"], *clusters["west"]]))

    result = await operator.roll("--yes", cluster[0].client_url("sys"))

    assert (result.code, sorted(operator.asked)) == (0, cluster.names), result.err

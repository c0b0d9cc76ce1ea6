"""Stalls, and what only looks like one, on real servers."""

import asyncio
import os
import signal
import time

import aiohttp
import pytest
from aiohttp import web

from nats_balance.demo.servers import eventually
from tests.support.damage import freeze, thaw
from tests.support.exporter import run_cli
from tests.support.proxy import start_proxy

STEP_SECONDS = 0.25


async def timing(lab, cluster, *targets):
    exporters = [lab.daemon(*own, "--interval", "1s") for own in targets]
    for exporter in exporters:
        await exporter.until(lambda scrape: len(scrape.select("server_response_seconds")) == len(cluster))
    return exporters


async def stalls(exporter):
    return {
        name: times
        for name, times in (await exporter.scrape()).by_server("server_stalls_total").items()
        if times
    }


def meta_elections(cluster):
    """From the logs, because 2.9 sends no advisory for them."""
    logs = [(server.folder / "log").read_text() for server in cluster]
    return sum(log.count("Self is new JetStream cluster metadata leader") for log in logs)


async def until_watched(seconds, exporters, peers=()):
    """Waits until the exporters and the peers have been running for that long.

    Each step waits for an answer from all of them, so time in which one is starved does not count.
    """
    for _ in range(round(seconds / STEP_SECONDS)):
        await asyncio.gather(
            *(exporter.get("/healthz") for exporter in exporters), *(peer.get("varz") for peer in peers)
        )
        await asyncio.sleep(STEP_SECONDS)


async def until_frozen(server):
    freeze(server)
    await asyncio.to_thread(os.waitid, os.P_PID, server.process.pid, os.WSTOPPED)


async def stall(server, seconds, exporters, peers=()):
    """Returns how long it really took."""
    await until_frozen(server)
    began = time.monotonic()
    await until_watched(seconds, exporters, peers)
    thaw(server)
    return time.monotonic() - began


@pytest.mark.parametrize("version", ["2.9", "2.10", "newest"])
async def test_a_stall_of_just_3_s_is_counted_for_a_follower_and_for_the_meta_leader(lab, version):
    cluster = await lab.cluster()
    leader = cluster.named(await cluster.meta_leader())
    follower, entry = cluster.without(leader.name)
    exporters = await timing(lab, cluster, cluster.urls, [entry.client_url("sys")])

    expected, elected_meanwhile = {}, {}
    for victim in (leader, follower):
        elections_before = meta_elections(cluster)
        await stall(victim, 3, exporters, cluster.without(victim.name))
        expected[victim.name] = 1
        for exporter in exporters:
            await exporter.until(lambda s, name=victim.name: s.value("server_stalls_total", server_name=name))
            await exporter.next_polls(3)
            assert await stalls(exporter) == expected
        elected_meanwhile[victim.name] = meta_elections(cluster) > elections_before

    # The followers of 2.9 cannot be asked. Only a new leader, elected during the stall, can confirm it.
    confirmed = {False, elected_meanwhile[leader.name]} if version == "2.9" else {True}
    for exporter in exporters:
        assert (await exporter.events("stall"))[0]["confirmed"] in confirmed
        assert await exporter.events("server_stop") == await exporter.events("isolation") == []
        assert (await exporter.scrape()).status("server_stalled") == "ok"


async def test_a_standalone_server_that_keeps_stalling_warns(lab):
    (server,) = await lab.start([lab.server("alone")])
    (exporter,) = await timing(lab, [server], [server.monitor_url])
    frozen_for = 0
    for done in (1, 2, 3):
        assert (await exporter.scrape()).status("server_stalled") == "ok"
        frozen_for += await stall(server, 3.5, [exporter])
        await exporter.until(lambda scrape, done=done: scrape.value("server_stalls_total") == done)
    scrape = await exporter.scrape()
    assert scrape.findings("server_stalled", "server_name") == {"alone"}
    assert scrape.value("server_stall_seconds_total") == pytest.approx(frozen_for, abs=3)


async def test_a_frozen_exporter_names_nobody(lab):
    cluster = await lab.cluster()
    exporters = await timing(lab, cluster, cluster.urls, [cluster[0].client_url("sys")])
    for _ in range(3):
        for exporter in exporters:
            exporter.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(6)
        for exporter in exporters:
            exporter.process.send_signal(signal.SIGCONT)
        await asyncio.gather(*(exporter.next_polls() for exporter in exporters))

    for exporter in exporters:
        assert [event["what"] for event in await exporter.events("exporter")].count("paused") == 3
        assert await stalls(exporter) == {}
        assert await exporter.events("isolation") == await exporter.events("server_stop") == []


async def test_a_hanging_proxy_is_no_stall_of_the_server_behind_it(lab):
    cluster = await lab.cluster()
    leader = await cluster.meta_leader()
    flowing = {name: asyncio.Event() for name in cluster.names}

    async def forward(request):
        name, _, page = request.match_info["rest"].partition("/")
        await flowing[name].wait()
        async with aiohttp.request(
            "GET", f"{cluster.named(name).monitor_url}/{page}", params=request.query
        ) as reply:
            return web.Response(body=await reply.read(), status=reply.status)

    for event in flowing.values():
        event.set()
    proxy = await start_proxy(lab, forward)
    (exporter,) = await timing(lab, cluster, [f"http://{proxy}/{name}" for name in cluster.names])

    cases = [[leader], cluster.without(leader).names[:1], cluster.names]
    for names in cases:
        for name in names:
            flowing[name].clear()
        await until_watched(5, [exporter], cluster)
        for name in names:
            flowing[name].set()
        await exporter.next_polls(4)

    reported = [event["servers"] for event in await exporter.events("unreachable")]
    assert (reported[:2], sorted(name for names in reported[2:] for name in names)) == (
        cases[:2],
        cluster.names,
    )
    assert await stalls(exporter) == {}


async def test_a_restart_is_a_stop_and_a_start_and_no_stall(lab):
    cluster = await lab.cluster()
    exporters = await timing(lab, cluster, cluster.urls, [cluster[0].client_url("sys")])
    await until_frozen(cluster[1])
    await until_watched(4, exporters, cluster.without("n1"))
    cluster[1].kill()
    cluster[1].start()

    for exporter in exporters:

        async def restarted(exporter=exporter):
            return len(await exporter.events("server_start")) == 4

        await eventually(restarted, "the restart to show")
        await exporter.next_polls(3)
        reported = (await run_cli("events", "--exporter", exporter.url, "--server", "n1", "--json")).json[
            "events"
        ]
        kinds = [
            event["type"]
            for event in reported
            if event["type"] in ("server_start", "server_stop", "stall", "isolation")
        ]
        assert kinds == ["server_start", "server_stop", "server_start"]


async def test_a_reload_loses_no_stall(lab):
    cluster = await lab.cluster()
    victim, entry = cluster.without(await cluster.meta_leader())
    exporters = await timing(lab, cluster, cluster.urls, [entry.client_url("sys")])
    peers = cluster.without(victim.name)
    await until_frozen(victim)
    await until_watched(2, exporters, peers)
    for exporter in exporters:
        exporter.process.send_signal(signal.SIGHUP)
    await until_watched(2, exporters, peers)
    thaw(victim)
    for exporter in exporters:
        await exporter.until_logged("config reloaded")
        await exporter.next_polls(3)
        assert await stalls(exporter) == {victim.name: 1}


async def test_without_advertised_addresses_other_targets_tell_or_nothing_does(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings["cluster"]["no_advertise"] = True
    await lab.start(cluster)
    urls = [server.client_url("sys") for server in cluster]
    once = ["--config", lab.folder / "once.yaml"]
    once[1].write_text("checks: {server_stalled: {stalls: 1}}")
    with_all, with_one = await timing(lab, cluster, urls, [urls[-1], *once])

    await stall(cluster[-1], 4, [with_all, with_one], cluster[:-1])

    await with_all.until(lambda scrape: scrape.value("server_stalls_total", server_name="n2"))
    assert await stalls(with_all) == {"n2": 1}
    await eventually(lambda: with_one.events("unreachable"), "the silence to be told")
    assert (await with_one.next_polls()).status("server_stalled") == "unknown"


async def test_an_unnamed_server_that_restarts_stays_one_server(lab):
    server = lab.server("alone")
    del server.settings["server_name"]
    await lab.start([server])
    watcher = lab.watch([server.client_url("sys")])
    before = (await watcher.poll()).by_server("server_up")
    server.stop()
    await lab.start([server])
    assert (await watcher.until(lambda scrape: any(scrape.by_server("server_up").values()))).by_server(
        "server_up"
    ) == before

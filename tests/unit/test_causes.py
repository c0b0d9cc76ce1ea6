"""Suspects, backlogs and the timeline, over simulated time."""

import asyncio
from collections import Counter
from datetime import datetime

import pytest
from aiohttp import web

from bench.fleet import Fleet
from nats_balance.transport.wire import seconds_in
from tests.support.exporter import run_here
from tests.support.pages import Site
from tests.support.simulated import editing, piled_up, with_backlog

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("busy", "suspects"),
    [([], None), (["nats-0"], ["nats-0"]), (["nats-3"], None), (["nats-0", "nats-1", "nats-2"], None)],
)
async def test_a_suspect_needs_a_trouble_of_its_own_and_lost_leaderships(simulate, busy, suspects):
    fleet = Fleet.of(4)
    streams = [fleet.add_stream(f"S{number}", [0, 1, 3]) for number in range(3)]
    simulation = await simulate(fleet)
    simulation.edit = dict.fromkeys(busy, editing("varz", lambda reply: reply.update(cpu=195, cores=2)))
    site = await Site.of(simulation)
    for leader in ("nats-1", "nats-0", "nats-1"):
        for stream in streams:
            stream.elect(leader)
        await site.poll()

    (finding,) = (await site.json("/api/findings/frequent_elections"))["findings"]
    assert finding.get("suspects") == suspects
    assert ("no suspect" in finding["message"]) == (not suspects)
    assert ("nats-0, which used 90% or more of its CPU" in finding["message"]) == bool(suspects)
    _, metrics = await site.get("/metrics")
    assert 'server_leaders_lost_total{kind="stream",nats_cluster="sim",server_name="nats-0"} 6.0' in metrics


@pytest.mark.usefixtures("idle_time")
async def test_a_server_that_hangs_neither_stops_nor_ends_a_warning(simulate):
    async def hang(*_):
        await asyncio.Event().wait()

    simulation = await simulate(piled_up(streams=1))
    site = await Site.of(simulation, timeout=0.3)
    next(simulation.fleet.streams()).elect("nats-1", terms=6)
    await site.poll()
    simulation.misbehave["nats-2"] = hang
    simulation.edit["nats-0"] = editing(
        "jsz", lambda reply: reply["meta_cluster"]["replicas"][1].update(active=12e9)
    )
    await site.poll(2)

    assert (await site.json("/api/findings/meta_peer_lost"))["total"] == 1
    assert (await site.json("/api/findings/frequent_elections"))["total"] == 1
    assert await site.events("server_stop") == []


async def test_a_flood_of_elections_leaves_what_explains_it(simulate):
    simulation = await simulate(piled_up(streams=50))
    site = await Site.of(simulation, log_level="error")
    simulation.restart("nats-2")
    await site.poll(2)
    for leader in ("nats-1", "nats-0", "nats-1"):
        for stream in simulation.fleet.streams():
            stream.elect(leader, terms=80)
        await site.poll()

    answer = await site.json("/api/events")
    kinds = Counter(event["type"] for event in answer["events"])
    assert (kinds["election"], answer["dropped"]) == (10_000, {"election": 2000})
    assert [event["server"] for event in answer["events"] if event["type"] == "server_stop"] == ["nats-2"]
    assert [event["elections"] for event in await site.events("election_burst")] == [4000] * 3
    times = [datetime.fromisoformat(event["time"]) for event in answer["events"]]
    assert times == sorted(times)


async def test_events_name_what_is_known_and_can_be_narrowed(simulate):
    simulation = await simulate(piled_up(streams=2))
    site = await Site.of(simulation)
    simulation.fleet.accounts["APP"]["S0"].elect("nats-1", terms=2)
    simulation.fleet.meta.elect("nats-2")
    await site.poll()
    simulation.fleet.meta.members.remove("nats-1")
    await site.poll()

    async def reported(*arguments):
        events = (await run_here("events", "--exporter", site.url, "--json", *arguments)).json["events"]
        return [(e["stream"], e["from"], e["to"]) for e in events if e["type"] == "election"]

    assert await reported("--stream", "APP/S0") == [("S0", "nats-0", None), ("S0", None, "nats-1")]
    assert await reported("--stream", "APP/S1") == await reported("--since", "0s") == []
    assert await reported("--server", "nats-2") == [(None, "nats-0", "nats-2")]
    assert [(e["server"], e["change"]) for e in await site.events("membership")] == [("nats-1", "left")]
    assert (
        "The meta group elected nats-2, after nats-0."
        in (await run_here("events", "--exporter", site.url)).out
    )


@pytest.mark.parametrize(
    ("readings", "verdict"),
    [
        ([500, 400, 450], "stays high"),
        ([21, 30, 40, 50, 60], "keeps growing"),
        ([500, 0, 500, 500, 3], None),
        ([1, 2, 3, 4, 5], None),
        ([90, 80, 90, 80, 90], None),
    ],
)
@pytest.mark.parametrize("where", ["unapplied", "queue"])
async def test_a_raft_backlog_must_stay_or_grow(simulate, readings, verdict, where):
    fleet = Fleet.of(3)
    for account in ("APP", "B", "C"):
        fleet.add_stream("S", [0, 1, 2], account=account)
    simulation = await simulate(fleet)
    # Out of its turn, or the account would be read at only one poll in three.
    watcher = simulation.watch(limits={"term_accounts_per_poll": 1})
    for reading in readings:
        assert watcher.scrape is None or watcher.scrape.status("raft_backlog") == "ok"
        fields = {"committed": 1042 + reading} if where == "unapplied" else {"ipq_apply_len": 10 * reading}
        simulation.edit["nats-1"] = with_backlog(**fields)
        scrape = await watcher.poll()

    assert scrape.findings("raft_backlog", "server_name") == ({"nats-1"} if verdict else set())
    if verdict:
        assert f"{verdict} in stream APP/S" in watcher.messages("raft_backlog")
        metric, value = ("unapplied", reading) if where == "unapplied" else ("queued", 10 * reading)
        assert scrape.by_server(f"server_raft_{metric}_entries") == {
            "nats-0": 0,
            "nats-1": value,
            "nats-2": 0,
        }
        simulation.edit.clear()
        assert (await watcher.poll()).status("raft_backlog") == "ok"


async def test_without_raftz_or_a_queue_the_backlog_checks_are_left_out(simulate):
    async def no_raftz(request, body):
        return web.Response(status=404) if request.path == "/raftz" else web.Response(body=body)

    simulation = await simulate(Fleet.of(3))
    simulation.misbehave = dict.fromkeys(simulation.urls, no_raftz)
    simulation.edit = dict.fromkeys(
        simulation.urls, editing("jsz", lambda r: r["meta_cluster"].pop("pending"))
    )
    scrape = await simulation.watch().poll()
    assert (scrape.status("raft_backlog"), scrape.status("api_backlog")) == (None, None)
    assert set(scrape.statuses.values()) == {"ok"}
    assert scrape.select("server_raft_unapplied_entries") + scrape.select("server_api_pending_requests") == []


async def test_an_api_queue_must_last_also_for_a_single_check(simulate):
    simulation = await simulate(Fleet.of(3))
    watcher = simulation.watch()
    statuses = []
    for pending in (0, 900, 0, 900, 900, 900):
        simulation.edit["nats-0"] = editing("jsz", lambda r, n=pending: r["meta_cluster"].update(pending=n))
        statuses.append((await watcher.poll()).status("api_backlog"))
    assert statuses == ["ok"] * 5 + ["warning"]
    assert watcher.scrape.by_server("server_api_pending_requests")["nats-0"] == 900
    checked = await run_here("check", "--json", *simulation.urls.values())
    assert (checked.code, checked.findings("api_backlog", "server_name")) == (1, {("nats-0",)})


@pytest.mark.parametrize(
    ("seconds", "taken", "status"),
    [(4.9, "01T23:59", "ok"), (5, "01T23:59", "warning"), (5, "01T12:00", "info")],
)
async def test_a_slow_meta_snapshot(simulate, seconds, taken, status):
    simulation = await simulate(Fleet.of(3))
    last = {"last_duration": int(seconds * 1e9), "last_time": f"2026-01-{taken}:00Z"}
    simulation.edit["nats-1"] = editing("jsz", lambda reply: reply["meta_cluster"]["snapshot"].update(last))
    scrape = await simulation.watch().poll()
    assert (scrape.status("api_backlog"), scrape.by_server("server_meta_snapshot_seconds")) == (
        status,
        {"nats-1": seconds},
    )


async def test_routes_give_one_series_a_server(simulate):
    def slow(reply):
        first, second = reply["routes"]
        reply["routes"] = [first | {"rtt": "250µs"}, first | {"rtt": "1.5s"}, second | {"pending_size": 7}]

    simulation = await simulate(Fleet.of(3))
    simulation.edit["nats-0"] = editing("routez", slow)
    scrape = await simulation.watch().poll()
    assert scrape.by_server("server_route_rtt_seconds") == {"nats-0": 1.5}
    assert scrape.by_server("server_route_pending_bytes") == {"nats-0": 7, "nats-1": 0, "nats-2": 0}


def test_durations_in_gos_notation():
    texts = ("1m2.5s", "312µs", "0s", "", "soon", "-1s", "5s later", "9" * 99 + "s")
    assert [seconds_in(text) for text in texts] == pytest.approx([62.5, 312e-6, 0, *[None] * 5])


async def test_a_server_that_was_away_when_the_exporter_began_has_not_stopped(simulate):
    simulation = await simulate(piled_up(streams=1))
    simulation.fleet.servers["nats-2"].dead = True
    site = await Site.of(simulation)
    simulation.fleet.servers["nats-2"].dead = False
    await site.poll()
    await site.poll()
    simulation.fleet.meta.elect("nats-0", terms=3)
    await site.poll()

    assert await site.events("server_stop") == []
    assert (await site.json("/api/findings/frequent_elections"))["total"] == 1

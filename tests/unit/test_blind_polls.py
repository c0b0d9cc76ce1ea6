"""A poll that cannot see a fault does not end it, and the next one does not take it for new."""

import pytest
from aiohttp import web

from bench.fleet import Fleet
from tests.support.simulated import refuse

pytestmark = pytest.mark.slow


@pytest.fixture
async def simulation(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("ORIGIN", [0, 1, 2], size=45_000).add_consumer("c", "nats-1")
    fleet.add_stream("MIRROR", [0, 1, 2], leader=2, size=45_000)
    return await simulate(fleet)


def edit_streams(simulation, change):
    def edit(page, reply):
        for account in reply["account_details"] if page == "jsz" else ():
            for stream in account["stream_detail"]:
                if stream["name"] == "MIRROR":
                    stream["mirror"] = {"name": "ORIGIN", "active": 10**8}
                    stream.get("config", {})["mirror"] = {"name": "ORIGIN"}
                change(stream)

    simulation.edit = dict.fromkeys(simulation.urls, edit)


def consumer_beyond_the_end(stream):
    for consumer in stream.get("consumer_detail", ()):
        consumer["delivered"]["stream_seq"] = 90


def mirror_silent(stream):
    stream.get("mirror", {})["active"] = 600 * 10**9


def mirror_ahead(stream):
    if stream["name"] == "MIRROR":
        stream["state"].update(messages=90, last_seq=90)


def mirror_stuck(stream):
    if stream["name"] == "MIRROR":
        stream["state"].update(messages=9, last_seq=9)


def group_named(simulation, name):
    streams = simulation.fleet.accounts["APP"]
    return streams["ORIGIN"].consumers[name] if name == "c" else streams[name]


async def statuses(watcher, check, polls):
    return [(await watcher.poll()).status(check) for _ in range(polls)]


FAULTS = [
    (consumer_beyond_the_end, "sequence_regressed", "c"),
    (consumer_beyond_the_end, "sequence_regressed", "ORIGIN"),
    (mirror_silent, "mirror_stalled", "MIRROR"),
    (mirror_ahead, "mirror_stalled", "MIRROR"),
    (mirror_ahead, "mirror_stalled", "ORIGIN"),
    (mirror_stuck, "mirror_stalled", "MIRROR"),
    (mirror_stuck, "mirror_stalled", "ORIGIN"),
]


async def found_and_then_hidden(simulation, fault, check, hidden):
    edit_streams(simulation, fault)
    watcher, group = simulation.watch(), group_named(simulation, hidden)
    assert (await statuses(watcher, check, 4))[-1] == "warning"
    leader, group.leader = group.leader, None
    assert await statuses(watcher, check, 4) == ["unknown"] * 4
    group.elect(leader)
    return watcher


@pytest.mark.parametrize(("fault", "check", "hidden"), FAULTS)
async def test_a_finding_does_not_end_because_a_group_has_no_leader(simulation, fault, check, hidden):
    watcher = await found_and_then_hidden(simulation, fault, check, hidden)

    afterwards = await statuses(watcher, check, 4)

    assert "ok" not in afterwards
    assert afterwards[-1] == "warning"


@pytest.mark.parametrize(("fault", "check", "hidden"), FAULTS)
async def test_it_ends_at_once_when_the_new_leader_shows_it_mended(simulation, fault, check, hidden):
    watcher = await found_and_then_hidden(simulation, fault, check, hidden)
    edit_streams(simulation, lambda _stream: None)

    assert await statuses(watcher, check, 1) == ["ok"]


async def test_it_ends_when_the_mirror_is_deleted(simulation):
    watcher = await found_and_then_hidden(simulation, mirror_ahead, "mirror_stalled", "MIRROR")
    del simulation.fleet.accounts["APP"]["MIRROR"]

    assert await statuses(watcher, "mirror_stalled", 1) == ["ok"]


async def test_a_mended_mirror_that_trails_a_busy_origin_is_soon_ok(simulation):
    def trailing(stream):
        if stream["name"] == "MIRROR":
            stream["state"]["last_seq"] -= 1
            stream["state"]["messages"] -= 1

    watcher = await found_and_then_hidden(simulation, mirror_stuck, "mirror_stalled", "ORIGIN")
    edit_streams(simulation, trailing)
    for name in ("ORIGIN", "MIRROR"):
        group_named(simulation, name).rate = 100

    assert (await statuses(watcher, "mirror_stalled", 4))[1:] == ["ok"] * 3


@pytest.mark.parametrize("fault", [mirror_ahead, mirror_stuck])
@pytest.mark.parametrize("silent", [["nats-0"], ["nats-0", "nats-1", "nats-2"]], ids=["the origin's", "all"])
async def test_a_finding_does_not_end_while_servers_do_not_answer(simulation, fault, silent):
    simulation.fleet.add_stream("ORIGIN", [0], size=45_000)
    edit_streams(simulation, fault)
    watcher = simulation.watch()
    assert (await statuses(watcher, "mirror_stalled", 4))[-1] == "warning"
    simulation.misbehave = dict.fromkeys(silent, refuse)
    await watcher.poll()
    simulation.misbehave.clear()

    assert await statuses(watcher, "mirror_stalled", 3) == ["unknown", "unknown", "warning"]


def consumer_not_running(name, page, reply):
    if (name, page) == ("nats-0", "healthz"):
        error = {"type": "CONSUMER", "account": "APP", "stream": "ORIGIN", "consumer": "lost", "error": "no"}
        reply.update(status="error", errors=[error])


def gateway_missing(name, page, reply):
    if page == "varz":
        reply["cluster"]["name"] = "west" if name == "nats-0" else "east"
        reply["gateway"] = {"name": reply["cluster"]["name"]}
    if page == "gatewayz":
        connected = {} if name == "nats-0" else {"west": {"connection": {"ip": "127.0.0.1"}}}
        reply.update(server_id=name, outbound_gateways=connected)


@pytest.mark.parametrize(
    ("fault", "check", "page"),
    [(consumer_not_running, "asset_not_running", "healthz"), (gateway_missing, "route_missing", "gatewayz")],
)
async def test_a_finding_is_never_ok_after_one_failed_reading_of_its_page(simulation, fault, check, page):
    async def garble(request, reply):
        return web.Response(body=b"{" if request.path == f"/{page}" else reply)

    for name in simulation.urls:
        simulation.edit[name] = lambda page, reply, name=name: fault(name, page, reply)
    watcher = simulation.watch()
    assert await statuses(watcher, check, 1) == ["warning"]
    simulation.misbehave["nats-0"] = garble
    assert await statuses(watcher, check, 1) == ["unknown"]
    simulation.misbehave.clear()

    assert await statuses(watcher, check, 3) == ["unknown", "unknown", "warning"]


async def is_conclusive(watcher, check):
    """For the whole cluster, or for nats-2."""
    series = (await watcher.poll()).select("check_conclusive", check=check)
    return any(value and labels.get("server_name", "nats-2") == "nats-2" for labels, value in series)


@pytest.mark.parametrize("check", ["replica_lag", "zone_fragile"])
async def test_a_group_without_a_leader_does_not_show_that_its_finding_has_ended(simulate, check):
    fleet = Fleet.of(5, zones="aabbc")
    stream = fleet.add_stream("S", [0, 1, 2], size=45_000)
    stream.lag["nats-2"] = 10**6
    watcher = (await simulate(fleet)).watch()
    assert await is_conclusive(watcher, check)
    assert "S" in watcher.scrape.findings(check, "stream")

    stream.leader = None

    assert not await is_conclusive(watcher, check)


async def test_a_route_is_not_known_to_be_back_while_its_other_end_runs_unread(simulation):
    simulation.fleet.cut_routes = [{"nats-1", "nats-2"}]
    watcher = simulation.watch()
    assert await statuses(watcher, "route_missing", 1) == ["warning"]
    simulation.misbehave["nats-2"] = refuse

    assessment = (await watcher.monitor.poll()).assessment

    (result,) = [result for result in assessment.results if result.check == "route_missing"]
    assert list(result.sure_of_servers) == ["nats-0"]


@pytest.mark.parametrize("silent", [["nats-0"], ["nats-0", "nats-1", "nats-2"]], ids=["its own", "all"])
async def test_a_hot_server_is_not_taken_for_idle_after_servers_did_not_answer(simulate, silent):
    fleet = Fleet.of(3)
    for number in range(3):
        fleet.add_stream(f"SHARED{number}", [0, 1, 2]).rate = 300
    fleet.add_stream("ALONE", [0]).rate = 100
    simulation = await simulate(fleet)
    watcher = simulation.watch(checks={"load_imbalance": {"window": "1m"}})
    assert (await statuses(watcher, "load_imbalance", 7))[-1] == "warning"
    simulation.misbehave = dict.fromkeys(silent, refuse)
    await statuses(watcher, "load_imbalance", 4)
    simulation.misbehave.clear()

    assert await statuses(watcher, "load_imbalance", 1) == ["warning"]
    assert "nats-0 leads 1,000 messages a second" in watcher.messages("load_imbalance")


async def test_a_stuck_move_is_still_stuck_after_minutes_without_an_answer(simulate):
    fleet = Fleet.of(4)
    fleet.add_stream("S", [0, 1, 2, 3], size=45_000).replicas = 3
    simulation = await simulate(fleet)
    watcher = simulation.watch()
    await watcher.poll()
    simulation.tick(600)
    assert await statuses(watcher, "move_stuck", 1) == ["warning"]
    simulation.misbehave = dict.fromkeys(simulation.urls, refuse)
    await statuses(watcher, "move_stuck", 8)
    simulation.misbehave.clear()

    assert await statuses(watcher, "move_stuck", 1) == ["warning"]

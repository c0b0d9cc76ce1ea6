"""A server that misbehaves costs only its own data."""

import asyncio
import gzip
import re
from pathlib import Path

import pytest
from aiohttp import web

from bench.fleet import Fleet
from nats_balance.demo.servers import eventually
from tests.support.exporter import daemon
from tests.support.simulated import editing, views_in

LIMIT = 2**22


async def hang(_request, _body):
    await asyncio.Event().wait()


async def begin(request, length=None):
    response = web.StreamResponse()
    response.content_length = length
    await response.prepare(request)
    return response


async def trickle(request, body):
    response = await begin(request)
    for byte in body:
        await response.write(bytes([byte]))
        await asyncio.sleep(0.1)


async def reset(request, _body):
    request.transport.abort()
    return web.Response()


async def close_midway(request, body):
    response = await begin(request, len(body))
    await response.write(body[:-100])
    request.transport.close()
    return response


async def endless(request, _body):
    response = await begin(request)
    await response.write(b'{"padding": "')
    for _ in range(1000):
        await response.write(b"x" * 2**20)


def answering(make_body, **options):
    async def respond(_request, body):
        return web.Response(body=make_body(body), **options)

    return respond


FAULTS = {
    "hangs": (hang, "timeout", "no full answer within"),
    "trickles": (trickle, "timeout", "no full answer within"),
    "resets": (reset, "connect", "closed the connection"),
    "closes midway": (close_midway, "bad_reply", "cut off"),
    "cut-off JSON": (answering(lambda body: body[:-100]), "bad_reply", "cut off"),
    "empty": (answering(lambda _: b""), "bad_reply", "cut off"),
    "other JSON": (answering(lambda _: b"{}"), "bad_reply", "server_id"),
    "wrong types": (
        answering(lambda body: body.replace(b'"storage": 100', b'"storage": "100"')),
        "bad_reply",
        "$.storage",
    ),
    "not UTF-8": (answering(lambda body: body.replace(b'"APP"', b'"\xff"')), "bad_reply", "not JSON"),
    "HTML": (answering(lambda _: b"<html>Sign in</html>"), "bad_reply", "HTML, not JSON"),
    "a proxy's 502": (
        answering(lambda _: b"<html>502</html>", status=502),
        "http_status",
        "HTTP 502; if a proxy",
    ),
    "endless": (endless, "too_large", "limits.reply_bytes"),
    "gzip bomb": (
        answering(lambda _: gzip.compress(b"{" + b" " * 4 * LIMIT), headers={"Content-Encoding": "gzip"}),
        "too_large",
        "limits.reply_bytes",
    ),
    "deep nesting": (answering(lambda _: b'{"x":' + b"[" * 10**6), "too_large", "nested too deeply"),
    "another server's id": (
        answering(lambda body: body.replace(b'"server_id": "N', b'"server_id": "X')),
        "bad_reply",
        "load balancer",
    ),
    "no account list": (
        answering(lambda body: body.replace(b"account_details", b"other")),
        "bad_reply",
        "dropping the query",
    ),
}


@pytest.fixture
async def simulation(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2], size=100)
    return await simulate(fleet)


@pytest.mark.parametrize(("fault", "reason", "cause"), FAULTS.values(), ids=FAULTS)
@pytest.mark.usefixtures("idle_time")
async def test_it_shows_by_reason_and_recovers(simulation, fault, reason, cause):
    async def on_jsz(request, body):
        return await fault(request, body) if request.path == "/jsz" else web.Response(body=body)

    watcher = simulation.watch(timeout=2 if reason == "timeout" else 30, limits={"reply_bytes": LIMIT})
    await watcher.poll()
    simulation.misbehave["nats-2"] = on_jsz

    scrape = await watcher.poll()

    assert scrape.by_server("server_up") == {"nats-0": 1, "nats-1": 1, "nats-2": 0}
    assert scrape.by_server("server_storage_bytes", storage="file") == {"nats-0": 100, "nats-1": 100}
    assert {name: errors for name, errors in scrape.by("reason", "poll_errors_total").items() if errors} == {
        reason: 1
    }
    assert cause in watcher.report["problems"][0]
    simulation.misbehave.clear()
    await watcher.until(lambda scrape: set(scrape.statuses.values()) == {"ok"})


@pytest.mark.slow
async def test_endless_replies_from_every_server_are_refused_within_the_charts_memory(simulation, tmp_path):
    async def on_jsz(request, body):
        return await endless(request, body) if request.path == "/jsz" else web.Response(body=body)

    simulation.misbehave = dict.fromkeys(simulation.urls, on_jsz)
    with daemon(tmp_path, *simulation.urls.values(), "--timeout", "2m") as exporter:
        scrape = await exporter.until_ready()
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{exporter.process.pid}/status").read_text())[1]

    assert scrape.value("poll_errors_total", reason="too_large") == 3
    assert int(peak) < 480 * 1024


async def test_of_two_targets_for_one_server_the_working_one_is_used(simulate, simulation):
    slower = await simulate(simulation.fleet)
    asked = asyncio.Event()

    async def broken(request, body):
        if request.path != "/jsz":
            return web.Response(body=body)
        asked.set()
        return web.Response(status=502)

    async def late(_request, body):
        await asked.wait()
        return web.Response(body=body)

    simulation.misbehave["nats-2"], slower.misbehave["nats-2"] = broken, late
    simulation.urls["again"] = slower.urls["nats-2"]
    scrape = await simulation.watch().poll()

    assert scrape.by_server("server_up") == {"nats-0": 1, "nats-1": 1, "nats-2": 1}
    assert list(scrape.by("target", "target_up").values()) == [1, 1, 0, 1]


@pytest.mark.slow
@pytest.mark.usefixtures("idle_time")
async def test_a_hung_server_holds_one_request_and_one_poll(simulation):
    waiting, most = set(), []

    async def hang_and_count(request, body):
        waiting.add(id(request))
        most.append(len(waiting))
        try:
            await hang(request, body)
        finally:
            waiting.discard(id(request))

    watcher = simulation.watch(timeout=2, interval=0.2)
    simulation.misbehave["nats-2"] = hang_and_count
    await watcher.poll()

    async def probed_again():
        simulation.fleet.accounts["APP"]["S"].bytes += 1
        scrape = await watcher.poll()
        assert (
            scrape.value("server_storage_bytes", server_name="nats-0", storage="file")
            == simulation.fleet.accounts["APP"]["S"].bytes
        )
        return len(most) == 3

    await eventually(probed_again, "two probes")
    assert set(most) == {1}
    assert simulation.requests["nats-0", "varz"] > simulation.requests["nats-2", "varz"]


@pytest.mark.usefixtures("idle_time")
async def test_requests_in_flight_are_bounded(simulate):
    simulation = await simulate(Fleet.of(9))
    active, most = [], []

    async def slow(_request, body):
        active.append(None)
        most.append(len(active))
        await asyncio.sleep(0.01)
        active.pop()
        return web.Response(body=body)

    simulation.misbehave = dict.fromkeys(simulation.urls, slow)
    scrape = await simulation.watch(timeout="1h", limits={"requests_in_flight": 2}).poll()

    assert (max(most), scrape.value("meta_peers_healthy"), scrape.value("poll_requests_total")) == (
        2,
        9,
        len(most),
    )


async def test_a_move_that_has_only_a_status_yet_implies_no_members(simulation):
    def add_status(page, reply):
        for cluster in views_in(reply) if page == "jsz" else ():
            cluster["desired"] = {"status": {"type": "meta"}}

    simulation.edit = dict.fromkeys(simulation.urls, add_status)
    (stream,) = (await simulation.snapshot()).groups
    assert (stream.move.leaving, stream.move.arriving, len(stream.members)) == ((), (), 3)


async def test_broken_terms_cost_only_the_terms_and_the_backlog(simulation):
    async def bad_raftz(request, body):
        return web.Response(body=b"{" if request.path == "/raftz" else body)

    simulation.misbehave["nats-2"] = bad_raftz
    watcher = simulation.watch()
    scrape = await watcher.poll()

    assert {check: status for check, status in scrape.statuses.items() if status != "ok"} == {
        "raft_backlog": "unknown"
    }
    assert scrape.value("poll_errors_total", reason="bad_reply") == 1
    assert set(scrape.by("method", "election_method_info")) == {"mixed"}


async def test_too_many_groups_refuses_that_server_alone(simulation):
    simulation.fleet.add_stream("MORE", [2])
    watcher = simulation.watch(limits={"groups": 1})
    assert (await watcher.poll()).by_server("server_up") == {"nats-0": 1, "nats-1": 1, "nats-2": 0}
    assert "limits.groups" in watcher.report["problems"][0]


async def test_an_unnamed_peer_that_matches_no_name_is_one_peer(simulation):
    def forget(_page, reply):
        for view in [*views_in(reply), reply.get("meta_cluster", {"replicas": []})]:
            for peer in view["replicas"]:
                if peer["name"] == "nats-2":
                    peer |= {"name": "Server name unknown at this time (peerID: abcd1234)", "offline": True}

    simulation.edit = dict.fromkeys(simulation.urls, forget)
    scrape = await simulation.watch(["nats-0", "nats-1"]).poll()

    assert scrape.by_server("server_up") == {"nats-0": 1, "nats-1": 1, "unknown-peer-abcd1234": 0}


async def test_a_reservation_that_has_wrapped_below_zero_reads_as_none(simulation):
    wrapped = editing("jsz", lambda reply: reply.update(reserved_storage=2**64 - 1))
    simulation.edit = dict.fromkeys(simulation.urls, wrapped)

    servers = (await simulation.snapshot()).servers

    assert {(own.state, own.storage["file"].reserved) for own in servers} == {("ready", 0)}

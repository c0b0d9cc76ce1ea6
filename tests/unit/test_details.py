"""`stream`, `server`, and the pages behind the status page."""

import html
import re
from urllib.parse import urljoin

import pytest

from bench.fleet import Fleet
from nats_balance.model import snapshot_file
from tests.support.exporter import run_here
from tests.support.pages import Site
from tests.support.programs import ROOT

ODD = ["<b>&amp;", "{x}?y#z", "50%25", "ünï", '"q"']


def shop():
    fleet = Fleet.of(5, zones="aabbc")
    for number in range(23):
        fleet.add_stream(f"S{number}", [0, 1, 4], size=5000).add_consumer("worker")
    fleet.add_stream("S0", [2, 3, 4], account="OTHER")
    fleet.add_stream("SINGLE", [1])
    return fleet


def names(answer):
    return [(row["account"], row["stream"], row["consumer"]) for row in answer["streams"]]


async def test_each_replica_speaks_for_itself_and_unknown_is_null(simulate):
    def lose_messages(page, reply):
        for account in reply.get("account_details", []):
            for stream in account.get("stream_detail", []):
                stream["state"] |= {"messages": 2, "first_seq": 4}

    simulation = await simulate(shop())
    simulation.edit["nats-4"] = lose_messages
    simulation.fleet.servers["nats-1"].dead = True

    answer = (await run_here("stream", "APP/S3", *simulation.urls.values(), "--json")).json

    assert (answer["account"], answer["stream"], answer["leader"], answer["state"]) == (
        "APP",
        "S3",
        "nats-0",
        "degraded",
    )
    assert [(r["server"], r["healthy"], r["messages"], r["last_seq"]) for r in answer["replicas"]] == [
        ("nats-0", True, 5, 5),
        ("nats-1", False, None, None),
        ("nats-4", False, 2, 5),
    ]
    assert [consumer["name"] for consumer in answer["consumers"]] == ["worker"]
    assert {"replica_diverged", "group_degraded"} <= {finding["check"] for finding in answer["findings"]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["stream", "S0"], "say one of APP/S0 and OTHER/S0"),
        (["stream", "single"], "nearest: APP/SINGLE"),
        (["stream", "NOPE/S1"], "no server that answers lists a stream named NOPE/S1"),
        (["server", "nats-9"], "no member is named nats-9"),
    ],
)
async def test_what_is_not_found_exits_3_with_the_cause(simulate, arguments, cause):
    site = await Site.of(await simulate(shop()))
    for source in (site.simulation.urls.values(), ["--exporter", site.url]):
        result = await run_here(*arguments, *source)
        assert (result.code, result.out, cause in result.err) == (3, "", True), result


async def test_a_stream_on_a_dead_server_is_not_taken_for_deleted(simulate):
    simulation = await simulate(shop())
    site = await Site.of(simulation)
    simulation.fleet.servers["nats-1"].dead = True
    await site.poll()

    known = (await run_here("stream", "SINGLE", "--exporter", site.url, "--json")).json
    assert (known["state"], known["leader"]) == ("unavailable", None)
    assert [(r["server"], r["healthy"], r["messages"]) for r in known["replicas"]] == [
        ("nats-1", False, None)
    ]
    assert "it may be on nats-1" in (await run_here("stream", "SINGLE", *simulation.urls.values())).err
    assert "may be incomplete" in (await site.get("/streams"))[1]


async def test_a_command_and_the_exporter_tell_the_same(simulate):
    site = await Site.of(await simulate(shop()))
    for arguments in (["stream", "SINGLE"], ["server", "nats-1"]):
        direct = await run_here(*arguments, *site.simulation.urls.values())
        assert direct.out == (await run_here(*arguments, "--exporter", site.url.removeprefix("http://"))).out
    answer = await site.json("/api/servers/nats-1")
    assert (answer["name"], len(answer["streams"]), answer["kinds"]["stream"]["leaders"]) == ("nats-1", 24, 0)
    assert [route["peer"] for route in answer["routes"]] == ["nats-0", "nats-2", "nats-3", "nats-4"]


async def test_a_snapshot_of_format_1_does_not_make_up_the_followers_figures():
    sample = ROOT / "tests/samples/snapshot-1.json"
    group = next(g for g in snapshot_file.load(sample).groups if g.size == 3 and not g.asset.consumer)
    answer = (await run_here("stream", group.asset, "--from", sample, "--json")).json
    assert [r["messages"] is None for r in answer["replicas"]] == [m != group.leader for m in group.members]


async def test_a_wrong_exporter_is_named(simulate):
    simulation = await simulate(Fleet.of(3))
    for url, cause in (
        (simulation.urls["nats-0"], "check that it is a nats-balance exporter"),
        ("http://u:secret@127.0.0.1:1", "connection refused"),
        ("nats://u:secret@127.0.0.1:1", "the exporter's own"),
    ):
        result = await run_here("events", "--exporter", url)
        assert (result.code, cause in result.err, "secret" in result.err) == (3, True, False), result
    for name in ("", "SHOP/", "\udcff"):
        assert "a name is empty" in (await run_here("stream", name, "--exporter", "c")).err
    assert "not both" in (await run_here("server", "a", "b:8222", "--exporter", "c")).err


async def test_search_and_paging_lose_nothing(simulate):
    fleet = Fleet.of(3)
    for number in range(230):
        fleet.add_stream(f"Order-{number:03}", [0, 1, 2], account=f"A{number % 2}")
    site = await Site.of(await simulate(fleet))

    pages = [await site.json(f"/api/streams?page={page}") for page in (1, 2, 3, 99)]
    assert [(page["total"], page["page"], len(page["streams"])) for page in pages] == [
        (230, 1, 100),
        (230, 2, 100),
        (230, 3, 30),
        (230, 3, 30),
    ]
    assert len({name for page in pages for name in names(page)}) == 230
    assert names(await site.json("/api/streams?q=a1+ORDER-22")) == [
        ("A1", f"Order-{n}", None) for n in range(221, 230, 2)
    ]
    for query in (
        "streams?page=0",
        "streams?page=x",
        "streams?kind=meta",
        "events?since=soon",
        "events?type=stal",
    ):
        for prefix in ("/", "/api/"):
            assert (await site.get(prefix + query))[0] == 400
    for query in ("streams?server=no", "streams?domain=no", "events?server=no", "events?stream=A0/"):
        assert (await site.get(f"/api/{query}"))[0] == 404


async def test_every_link_of_the_status_page_opens_and_each_count_is_its_lists_length(simulate):
    fleet = shop()
    for name in ODD:
        fleet.add_stream(name, [0, 1, 4], account=f"{name}/x")
    simulation = await simulate(fleet)
    site = await Site.of(simulation)
    fleet.servers["nats-1"].dead = True
    fleet.accounts["APP"]["S1"].elect("nats-4")
    await site.poll()
    page = (await site.get("/"))[1]

    assert "Not every server can be spared" in page.partition("</header>")[0]
    counts = 0
    for address, text in set(re.findall(r'<a [^>]*href="([^"#]+)[^>]*>(.*?)</a>', page)):
        path = urljoin("/", html.unescape(address))
        assert (await site.get(path))[0] == 200, path
        number = re.match(r"\d+", re.sub("<.*?>", "", text))
        if number and path.startswith("/streams?") and "server=nats-1" not in path:
            assert (await site.json(f"/api{path}"))["total"] == int(number[0]), path
            counts += 1
    assert counts > 10
    listed = (await site.get("/streams?q=/x/"))[1]
    assert "<b>&" not in listed
    addresses = re.findall(r'href="\./(streams/[^"]+)"', listed)
    assert {(await site.json(f"/api/{address}"))["stream"] for address in addresses} == set(ODD)


async def test_nothing_reachable_names_the_servers_and_the_runbook(simulate):
    simulation = await simulate(shop())
    site = await Site.of(simulation)
    for server in simulation.fleet.servers.values():
        server.dead = True
    await site.poll()
    page = (await site.get("/"))[1]
    assert all(
        words in page for words in ("Nothing reachable", "runbooks/system_unreachable", "servers/nats-3")
    )
    assert (await site.json("/api/findings/group_leaderless"))["status"] == "unknown"
    assert (await site.json("/api/streams"))["unknown"]


async def test_a_snapshot_does_not_look_live(simulate):
    simulation = await simulate(Fleet.of(3))
    site = await Site.of(simulation, saved=await simulation.snapshot())
    for path in ("/", "/streams", "/servers/nats-0"):
        page = (await site.get(path))[1]
        assert ("Saved snapshot" in page, "Polled" in page) == (True, False)
    assert "Snapshot: Healthy" in (await site.get("/"))[1]


async def test_the_index_has_every_runbook(simulate):
    site = await Site.of(await simulate(Fleet.of(3)))
    listed = re.findall(r'href="\.\./runbooks/(\w+)"', (await site.get("/runbooks"))[1])
    assert sorted(listed) == sorted(file.stem for file in (ROOT / "docs/runbooks").glob("*.md"))

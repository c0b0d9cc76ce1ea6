"""Replies recorded from real servers, replayed."""

import copy
import gzip
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nats.aio.msg import Msg

from bench.fleet import Fleet
from bench.replies import answer
from bench.serving import indented
from nats_balance.common.clock import Clock
from nats_balance.transport.errors import ReadError
from nats_balance.transport.large_replies import LargeReplies
from nats_balance.transport.pages import GROUPS
from nats_balance.transport.system.envelope import ENVELOPE, unzipped
from tests.support.gauges import assert_gauges_match
from tests.support.mutation import mutate
from tests.support.record import FOLDER
from tests.support.replay import replaying
from tests.support.workload import Fact

RECORDINGS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.glob("*.json"))}
NAMES = ["n0", "n1", "n2"]
each_version = pytest.mark.parametrize("recording", RECORDINGS.values(), ids=RECORDINGS)


def test_three_generations_are_recorded():
    assert {version.rpartition(".")[0] for version in RECORDINGS} >= {"2.9", "2.10", "2.15"}


@each_version
async def test_a_healthy_cluster(recording):
    async with replaying(recording["healthy"]) as watcher:
        scrape = await watcher.poll()

    assert_gauges_match(scrape, [Fact(**fact) for fact in recording["facts"]], NAMES)
    method = "terms" if recording["healthy"]["n0"]["raftz SYS"] else "leader_changes"
    assert set(scrape.by("method", "election_method_info")) == {method}
    assert not any(scrape.by("reason", "poll_errors_total").values())


@each_version
async def test_one_server_killed(recording):
    (dead,) = set(NAMES) - set(recording["one killed"])
    async with replaying(recording["one killed"]) as watcher:
        scrape = await watcher.poll()

    assert scrape.by_server("server_up") == {name: name != dead for name in NAMES}
    assert scrape.findings("meta_peer_lost", "server_name", "severity") == {(dead, "critical")}
    replicated = {
        (f["account"], f["stream"], "consumer" if f["consumer"] else "stream")
        for f in recording["facts"]
        if len(f["members"]) > 1
    }
    assert scrape.findings("group_degraded", "account", "stream", "kind") == replicated


@pytest.mark.slow
@each_version
@settings(max_examples=60)
@given(chance=st.randoms(use_true_random=True))
@pytest.mark.lengthy
async def test_mutated_replies_never_crash_or_spoil_the_exposition(recording, chance):
    replies = copy.deepcopy(recording["healthy"])
    async with replaying(replies) as watcher:
        await watcher.poll()
        victim = chance.choice(NAMES)
        for _ in range(3):
            mutate(replies[victim], chance)
            # A crash raises here, and Scrape refuses repeated series, NaN and anything that does not parse.
            scrape = await watcher.poll()
            up = dict(zip(NAMES, scrape.by("target", "target_up").values(), strict=True))
            assert [name for name in NAMES if name != victim and not up[name]] == []
            assert up[victim] or watcher.report["problems"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (gzip.compress(b'{"data":' + b" " * 2**21), "limits.reply_bytes"),
        (gzip.compress(b'{"data":{"server_id":"N"}}')[:20], "cut off"),
        (b"plain text", "not valid gzip"),
        (gzip.compress(b'{"error":{"code":500}}'), "error 500"),
    ],
    ids=["bomb", "cut off", "not gzip", "error"],
)
async def test_a_bad_system_reply_is_refused_with_its_cause(body, cause):
    message = Msg(None, data=body, headers={"Content-Encoding": "gzip"})
    with pytest.raises(ReadError, match=cause):
        await anext(
            LargeReplies(10, Clock()).decode(unzipped(message, GROUPS, 2**20), GROUPS, ENVELOPE, 2**20)
        )


@each_version
async def test_a_reply_in_any_layout_reads_the_same(recording):
    replies = copy.deepcopy(recording["healthy"])
    results = []
    for layout in (indented, msgspec.json.encode, lambda reply: json.dumps(reply, sort_keys=True).encode()):
        async with replaying(replies, layout) as watcher:
            scrape = await watcher.poll()
            results.append(
                (scrape.select("server_replicas"), scrape.select("groups"), watcher.report["problems"])
            )
    assert results[0][0]
    assert results == [results[0]] * 3


def shape(value, path=""):
    """Every path to a field, with its type. Maps by name or id count as lists."""
    if isinstance(value, list) or (isinstance(value, dict) and path.endswith((".peers", "raftz", "raftz[]"))):
        return {
            found
            for item in (value.values() if isinstance(value, dict) else value)
            for found in shape(item, f"{path}[]")
        }
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in shape(item, f"{path}.{key}")}
    return {(path, type(value).__name__)}


@pytest.mark.parametrize(
    ("name", "query"),
    [("jsz", {"consumers": 1}), ("jsz config", {"config": 1}), ("raftz SHOP", {"acc": "SHOP"})],
)
def test_the_simulated_fleet_answers_in_the_shape_and_size_of_a_real_server(name, query):
    recording = RECORDINGS["2.15.1"]
    fleet = Fleet.of(3)
    for fact in recording["facts"]:
        on, leader = [int(member[1:]) for member in fact["members"]], int(fact["leader"][1:])
        if fact["consumer"]:
            fleet.accounts[fact["account"]][fact["stream"]].add_consumer(
                fact["consumer"], f"nats-{leader}", [f"nats-{n}" for n in on]
            )
        else:
            fleet.add_stream(fact["stream"], on, leader, fact["account"], fact["bytes"])
    page = name.split()[0]

    real = [recording["healthy"][server][name] for server in NAMES]
    simulated = [answer(fleet, server, page, query) for server in fleet.servers]

    real_shape, simulated_shape = (
        {found for reply in replies for found in shape(reply, page)} for replies in (real, simulated)
    )
    assert simulated_shape == real_shape
    assert len(b"".join(map(indented, simulated))) == pytest.approx(
        len(b"".join(map(indented, real))), rel=0.05
    )

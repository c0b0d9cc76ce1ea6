"""A reply that is read in parts says what it would say whole, whatever its layout."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.serving import indented
from nats_balance.common.clock import Clock
from nats_balance.transport import cutting, pages, wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.large_replies import LargeReplies, Wrapping
from nats_balance.transport.system.envelope import ENVELOPE
from tests.support.programs import ROOT

RECORDED = {
    file.stem: json.loads(file.read_text())["healthy"]["n0"]
    for file in (ROOT / "tests" / "recorded").glob("*.json")
}
REAL = {version: replies["jsz"] for version, replies in RECORDED.items()}
NEWEST = REAL["2.15.1"]


@pytest.fixture(autouse=True, scope="module")
def cut_wherever_possible():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cutting, "_PART_BYTES", 1)
        yield


async def parts_of(document, wrapping=Wrapping(), piece=700, page=pages.GROUPS):  # noqa: B008
    async def pieces():
        for start in range(0, len(document), piece):
            yield document[start : start + piece]

    return [part async for part in LargeReplies(10, Clock()).decode(pieces(), page, wrapping, 2**29)]


def streams_in(parts):
    return [
        (part.config.domain, account.id, stream)
        for part in parts
        for account in part.account_details
        for stream in account.stream_detail or ()
    ]


def assert_same(parts, reply):
    whole = msgspec.json.decode(json.dumps(reply), type=wire.Jsz)
    assert streams_in(parts) == streams_in([whole])

    def figures(jsz):
        return msgspec.structs.replace(jsz, account_details=None)

    def accounts(some):
        listed = (account for part in some for account in part.account_details)
        return {account.id: msgspec.structs.replace(account, stream_detail=None) for account in listed}

    assert (figures(parts[-1]), accounts(parts)) == (figures(whole), accounts([whole]))


@pytest.mark.parametrize("version", REAL)
async def test_each_versions_reply_is_cut_over_both_sources(version):
    reply = REAL[version]
    enveloped = msgspec.json.encode({"server": {"name": "n0"}, "data": reply})
    for parts in (await parts_of(indented(reply)), await parts_of(enveloped, ENVELOPE)):
        assert_same(parts, reply)
        assert len(parts) > len(streams_in(parts)) / 2 > 1


@pytest.mark.parametrize("version", ["2.10.27", "2.15.1"])
async def test_the_raft_groups_of_an_account_are_cut_too(version):
    reply = RECORDED[version]["raftz SHOP"]
    parts = await parts_of(indented(reply), page=pages.TERMS)
    nodes = [(name, node.term) for part in parts for name, node in part["SHOP"].items()]
    assert nodes == [(name, node["term"]) for name, node in reply["SHOP"].items()]
    assert len(parts) >= len(nodes) > 2


def moved_to_the_end(mapping, key):
    return {name: value for name, value in mapping.items() if name != key} | {key: mapping[key]}


LOOKALIKE = {"name": "NOT A STREAM", "created": ""}
ODD = {
    "domain last": moved_to_the_end(NEWEST | {"config": NEWEST["config"] | {"domain": "hub"}}, "config"),
    "ids last": NEWEST | {"account_details": [moved_to_the_end(a, "id") for a in NEWEST["account_details"]]},
    "a lookalike in the head": {"new": [LOOKALIKE]} | NEWEST,
    "a lookalike at the depth of a stream": NEWEST
    | {"account_details": [{"id": a["id"], "new": [LOOKALIKE]} | a for a in NEWEST["account_details"]]},
    "sorted keys": json.loads(json.dumps(NEWEST, sort_keys=True)),
}


@pytest.mark.parametrize("reply", ODD.values(), ids=ODD)
async def test_a_layout_that_no_server_has_gives_the_same_streams(reply):
    assert_same(await parts_of(indented(reply)), reply)


@settings(max_examples=40)
@given(name=st.text('"\\{}[],: \nnamecrtd', min_size=1), piece=st.integers(50, 3000))
async def test_no_name_and_no_size_of_piece_confuses_it(name, piece):
    reply = json.loads(json.dumps(NEWEST))
    for account in reply["account_details"]:
        account["id"] += name
        for stream in account.get("stream_detail", ()):
            stream["name"] += name + '{"name":"x","created"'
    assert_same(await parts_of(indented(reply), piece=piece), reply)


@pytest.mark.parametrize("missing", [1, 10, 3000])
async def test_a_reply_that_is_cut_off_is_refused_although_its_first_parts_are_good(missing):
    with pytest.raises(ReadError, match="cut off"):
        await parts_of(indented(NEWEST)[:-missing])

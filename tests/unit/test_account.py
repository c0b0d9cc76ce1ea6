"""One tenant's view, and the series of the accounts."""

import pytest

from bench.fleet import Fleet
from tests.support.exporter import run_here
from tests.support.pages import Site
from tests.support.programs import ROOT
from tests.support.simulated import editing

ODD = "<b>a/b c</b>"


@pytest.fixture
async def site(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("ORDERS", [0, 1, 2], account="SHOP", size=5000).add_consumer("c")
    fleet.add_stream("ORDERS", [2], account="SHOP2", size=9000)
    fleet.add_stream("S", [0], account=ODD)
    fleet.accounts["EMPTY"] = {}
    return await Site.of(await simulate(fleet))


async def test_the_filter_takes_a_whole_id_and_refuses_one_that_is_not_known(site):
    for query, expected in (("SHOP", [None]), ("SHOP&kind=all", [None, "c"]), ("EMPTY", [])):
        rows = (await site.json(f"/api/streams?account={query}"))["streams"]
        assert [row["consumer"] for row in rows] == expected
    for path in ("/api/streams?account=shop", "/api/accounts/shop", "/accounts/shop"):
        status, text = await site.get(path)
        assert (status, "nearest: SHOP" in text) == (404, True)


async def test_a_tenant_sees_its_own_findings_and_no_other_tenants(site):
    site.simulation.fleet.servers["nats-2"].dead = True
    await site.poll(3)
    lost, degraded = await site.json("/api/accounts/SHOP2"), await site.json("/api/accounts/SHOP")
    assert [(row["state"], row["bytes"]) for row in lost["streams"]] == [("unavailable", None)]
    assert {finding["check"] for finding in lost["findings"]} == {"stream_unavailable"}
    assert {finding["check"] for finding in degraded["findings"]} == {"group_degraded"}
    assert "nats-2" in degraded["unknown"][0]
    assert "SHOP2" not in (await site.get("/accounts/SHOP"))[1]


async def test_an_id_stays_text(site):
    status, page = await site.get("/accounts/%3Cb%3Ea%2Fb%20c%3C%2Fb%3E")
    assert (status, "<b>a" in page, "&lt;b&gt;a/b c" in page) == (200, False, True)
    assert (await run_here("account", ODD, "--exporter", site.url, "--json")).json["account"] == ODD


async def test_a_snapshot_that_lacks_the_use_says_so():
    file = ROOT / "tests" / "samples" / "snapshot-4.json"
    answer = (await run_here("account", "SHOP", "--from", file, "--json")).json
    assert (bool(answer["streams"]), answer["storage"]) == (True, [])
    assert "its use of storage was not read" in answer["unknown"]


async def test_the_twenty_largest_accounts_without_a_limit_have_series_beside_those_with_one(simulate):
    fleet = Fleet.of(3)
    fleet.accounts = {str(number): {} for number in range(30)}
    simulation = await simulate(fleet)

    def set_use(reply):
        for account in reply["account_details"]:
            account["storage"] = 1000 * int(account["id"])
            if account["id"] in ("1", "29"):
                account["reserved_storage"] = 10**6

    simulation.edit = dict.fromkeys(simulation.urls, editing("jsz", set_use))
    scrape = await simulation.watch().poll()
    assert scrape.by("account", "account_storage_bytes", storage="file") == {
        str(number): 1000 * number for number in (1, *range(9, 30))
    }
    assert scrape.by("account", "account_storage_limit_bytes") == {"1": 10**6, "29": 10**6}

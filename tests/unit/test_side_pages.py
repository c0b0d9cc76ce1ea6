"""/healthz and /routez: when they are read, what they show, and what their failure costs."""

import pytest
from aiohttp import web

from tests.support.copies import one_stream, verdicts


@pytest.fixture
async def simulation(simulate):
    return await simulate(one_stream())


@pytest.mark.parametrize(("page", "check"), [("/healthz", "asset_not_running"), ("/routez", "route_missing")])
@pytest.mark.parametrize(("status", "body"), [(403, ""), (404, "not here"), (503, "<html>"), (503, "")])
async def test_a_page_that_a_proxy_refuses_leaves_its_check_out_with_one_notice(
    simulation, page, check, status, body
):
    async def proxy(request, reply):
        return web.Response(status=status, text=body) if request.path == page else web.Response(body=reply)

    simulation.misbehave = dict.fromkeys(simulation.urls, proxy)
    watcher = simulation.watch()
    scrape = await watcher.poll()

    (notice,) = watcher.report["notices"]
    assert check in notice
    assert page in notice
    assert (scrape.status(check), set(scrape.statuses.values()), watcher.report["problems"]) == (
        None,
        {"ok"},
        [],
    )
    assert not any(scrape.by("reason", "poll_errors_total").values())


async def test_a_page_that_fails_makes_its_check_unknown_and_costs_nothing_else(simulation):
    async def cut_off(request, reply):
        return web.Response(body=b"{" if request.path == "/healthz" else reply)

    simulation.misbehave["nats-1"] = cut_off
    scrape = await simulation.watch().poll()
    assert {check for check, status in scrape.statuses.items() if status != "ok"} == {"asset_not_running"}
    assert scrape.status("asset_not_running") == "unknown"


async def test_healthz_is_read_once_a_minute_and_when_a_stream_vanishes(simulation):
    watcher = simulation.watch()
    for _ in range(8):
        await watcher.poll()
    assert (simulation.requests["nats-0", "healthz"], simulation.requests["nats-0", "routez"]) == (2, 2)
    simulation.tick(-15)
    simulation.fleet.accounts["APP"].clear()
    await watcher.poll()
    assert simulation.requests["nats-0", "healthz"] == 3


async def test_one_missing_route_blocks_only_the_restarts_that_leave_no_connected_quorum(simulation):
    simulation.fleet.cut_routes.append({"nats-1", "nats-2"})
    assert await verdicts(simulation) == ([], ["nats-1", "nats-2"])


@pytest.mark.parametrize(("account", "status"), [("APP", "ok"), ("GONE", "critical")])
async def test_an_account_that_cannot_be_looked_up_counts_only_if_its_streams_do_not_run(
    simulation, account, status
):
    errors = [{"type": "ACCOUNT", "account": account, "error": "JetStream can not lookup account"}]
    simulation.edit["nats-1"] = lambda page, reply: (
        page == "healthz" and reply.update(status="error", errors=errors)
    )
    assert (await simulation.watch().poll()).status("asset_not_running") == status

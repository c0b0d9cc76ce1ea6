"""Before NATS 2.11.5 a request to /healthz can change the server, so it is used as little as possible."""

import signal

import aiohttp
import pytest
from aiohttp import web

from nats_balance.demo.servers import eventually
from tests.support.exporter import run_cli
from tests.support.health import CHECKED_NOTHING
from tests.support.proxy import start_proxy
from tests.support.workload import publish, until_established


async def logging_proxy(lab, server, asked):
    async def relay(request):
        if request.path == "/healthz":
            asked.append({key: value for key, value in request.query.items() if key != "details"})
        async with aiohttp.request("GET", server.monitor_url + request.path_qs) as reply:
            return web.Response(body=await reply.read(), status=reply.status)

    return await start_proxy(lab, relay)


@pytest.mark.parametrize("version", ["2.10"])
async def test_a_sick_old_server_is_asked_about_everything_once_and_then_only_about_what_does_not_run(lab):
    cluster = await lab.cluster()
    shop, sick, asked = await lab.client(cluster[:1]), cluster[2], []
    await shop.add_stream("WELL")
    await shop.add_stream("BIG", 1, max_bytes=2**29, placement={"tags": ["is:n2"]})
    await publish(shop, "BIG", 3)
    await until_established(shop, "BIG")
    sick.stop()
    sick.settings["jetstream"]["max_file_store"] = 2**28
    sick.start()
    uptime = lab.watch(cluster.urls)
    await uptime.until(lambda scrape: (scrape.value("server_uptime_seconds", server_name="n2") or 0) > 15)
    targets = [*cluster.urls[:2], await logging_proxy(lab, sick, asked)]

    watcher = lab.watch(targets)
    assert (await watcher.poll()).findings("asset_not_running", "stream") == {"BIG"}
    await watcher.poll()
    until_confirmed = len(asked)
    for _ in range(20):
        assert (await watcher.poll()).findings("asset_not_running", "stream") == {"BIG"}

    assert asked == [{}] + [{"account": "SHOP", "stream": "BIG"}] * (len(asked) - 1)
    assert len(asked) <= until_confirmed + 1 < 12

    asked.clear()
    never = {"NATS_BALANCE_FULL_HEALTHZ": "never"}
    blind = await run_cli("check", "--json", *targets, env=never)
    owner = await run_cli(
        "check", "--json", *targets, f"--account=SHOP={cluster[0].client_url('shop')}", env=never
    )
    assert (asked, "full_healthz" in blind.json["notices"][0]) == ([], True)
    assert owner.findings("stream_unavailable", "stream") == {("BIG",)}


@pytest.mark.parametrize("version", ["2.10"])
async def test_a_stream_that_is_deleted_is_told_from_one_whose_account_is_switched_off(lab):
    cluster = await lab.cluster()
    shop, bank = await lab.client(cluster[:1]), await lab.client(cluster[:1], "bank")
    for account in (shop, bank):
        await account.add_stream("ONE", 1, placement={"tags": ["is:n2"]})
    await until_established(bank, "ONE")
    watcher = lab.watch(cluster.urls)
    await watcher.until(lambda scrape: scrape.value("server_uptime_seconds", server_name="n2") > 16)
    await watcher.poll()

    await shop.insist("STREAM.DELETE.ONE")
    cluster[2].settings["accounts"]["BANK"]["jetstream"] = "disabled"
    cluster[2].write_config()
    cluster[2].send(signal.SIGHUP)

    await watcher.until(
        lambda scrape: scrape.findings("asset_not_running", "account", "stream") == {("BANK", "ONE")}
    )


@pytest.mark.parametrize("version", ["2.10"])
@pytest.mark.parametrize(("deleted", "unanswered"), [(0, 2), (25, 0)], ids=["unanswered", "among many"])
async def test_each_stream_that_vanishes_is_asked_about_until_its_server_answers(lab, deleted, unanswered):
    cluster = await lab.cluster()
    shop, bank = await lab.client(cluster[:1]), await lab.client(cluster[:1], "bank")
    holder, here, asked = cluster[2], {"placement": {"tags": ["is:n2"]}}, []
    names = [f"OLD{number}" for number in range(deleted)]
    for name in (*names, "KEPT"):
        await bank.add_stream(name, 1, **here)
    await shop.add_stream("ONE", 1, **here)
    await until_established(shop, "ONE")

    async def relay(request):
        is_narrowed = request.path == "/healthz" and "account" in request.query
        if is_narrowed:
            asked.append(request.query["account"])
        if is_narrowed and len(asked) <= unanswered:
            errors = [{"type": "CONNECTION", "error": CHECKED_NOTHING}]
            return web.json_response({"status": "error", "errors": errors}, status=500)
        async with aiohttp.request("GET", holder.monitor_url + request.path_qs) as reply:
            body = await reply.json()
        # A server lists its accounts in any order. This one puts the deleted streams first.
        body.get("account_details", []).sort(key=lambda account: account["name"])
        return web.json_response(body, status=reply.status)

    watcher = lab.watch([*cluster.urls[:2], await start_proxy(lab, relay)])
    await watcher.until(lambda scrape: scrape.value("server_uptime_seconds", server_name="n2") > 16)
    await watcher.poll()

    for name in names:
        await bank.insist(f"STREAM.DELETE.{name}")
    holder.settings["accounts"]["SHOP"]["jetstream"] = "disabled"
    holder.write_config()
    holder.send(signal.SIGHUP)

    async def lists_only_what_is_kept():
        return (await holder.get("jsz"))["streams"] == 1

    await eventually(lists_only_what_is_kept, "the streams to vanish")
    await watcher.until(
        lambda scrape: scrape.findings("asset_not_running", "account", "stream") == {("SHOP", "ONE")}
    )
    assert deleted <= asked.count("BANK") <= deleted + 1

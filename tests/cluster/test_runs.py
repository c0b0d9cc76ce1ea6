"""The lock, and what an exporter learns of a run, on real servers."""

import asyncio
import contextlib
import json
import re
from collections import Counter

import pytest

from nats_balance.common.clock import Clock
from nats_balance.demo.servers import eventually
from nats_balance.executor.run import Run
from nats_balance.reader.lock import FOR_CHANGES, LockHeldError
from nats_balance.reader.reader import Reader
from nats_balance.transport.connector import Connector
from tests.support.balancing import accounts, add_user, pile_up, step_down_requests
from tests.support.exporter import configure, run_cli
from tests.support.moving import applying, grown, streams_held, until_said
from tests.support.workload import ask_the_api, leaders

APPLY = ("apply", "--yes", "--pace", "0")


@pytest.mark.parametrize("version", ["2.9", "newest"])
async def test_of_three_runs_in_three_accounts_that_ask_in_the_same_moment_one_gets_the_lock(lab):
    cluster = await lab.cluster()
    readers = []
    for server, user in zip(cluster, ("sys", "shop", "bank"), strict=True):
        config = configure(targets=cluster.urls, accounts={user.upper(): {"url": server.client_url(user)}})
        readers.append(await lab.stack.enter_async_context(Reader(config, Clock(), Connector())))
        await readers[-1].read()

    async def is_free():
        pages = [await server.get(f"subsz?subs=1&test={FOR_CHANGES}") for server in cluster]
        return not any(page.get("subscriptions_list") for page in pages)

    for _ in range(30):
        async with contextlib.AsyncExitStack() as held:
            runs = (held.enter_async_context(Run(reader, "apply", print)) for reader in readers)
            outcomes = await asyncio.gather(*runs, return_exceptions=True)
        assert Counter(map(type, outcomes)) == {LockHeldError: 2, Run: 1}
        await eventually(is_free, "the servers to drop the subscriptions")


@pytest.mark.lengthy
@pytest.mark.timeout(600)
async def test_of_three_commands_started_at_once_one_acts_and_killing_it_frees_the_lock(lab):
    cluster = await lab.cluster()
    shop = await pile_up(lab, cluster, streams=1)
    requests = await step_down_requests(shop)

    async def acts(process):
        async for line in process.stdout:
            if b"SHOP/S0" in line and line.endswith(b": moved\n"):
                return True
            last = line
        assert (await process.wait(), b"another run holds the lock" in last) == (1, True), last
        return False

    for round_number in range(30):
        drained = (await shop.group("S0"))["leader"]
        async with contextlib.AsyncExitStack() as started:
            processes = [
                await started.enter_async_context(
                    applying(*cluster.urls, *accounts([server], "shop"), "--drain", drained, "--pace", "1h")
                )
                for server in cluster
            ]
            assert sorted(await asyncio.gather(*map(acts, processes))) == [False, False, True]
        assert len(requests) == round_number + 1


@pytest.mark.lengthy
async def test_a_second_evacuation_is_refused_while_one_runs(lab):
    async def fill(shop):
        for number in range(3):
            await shop.add_stream(f"S{number}")

    cluster = lab.servers(4)
    shop = await grown(lab, cluster, 3, fill)
    async with applying(cluster[1].client_url("sys"), "--evacuate", "n0", "--pace", "1h") as first:
        await until_said(first, ": moved")
        second = await run_cli(
            *APPLY, "--json", *cluster.urls, *accounts(cluster, "shop"), "--evacuate", "n3"
        )

    assert (second.code, second.json["done"]) == (1, [])
    assert re.search("another run holds the lock.* on n1, in account SYS", second.json["stopped"])
    assert await streams_held(SHOP=shop) == {"n0": 2, "n1": 3, "n2": 3, "n3": 1}


async def test_a_run_stops_when_it_has_lost_the_lock_and_one_that_may_not_take_it_says_so_once(lab):
    cluster = lab.servers(3)
    add_user(cluster, "SHOP", "least", subscribe=["_INBOX.>"])
    shop, system = await pile_up(lab, await lab.start(cluster)), await lab.client(cluster, "sys")
    requests = await step_down_requests(shop)

    async def cut_the_locks_connection():
        page = await cluster[0].get(f"subsz?subs=1&test={FOR_CHANGES}")
        body = json.dumps({"cid": page["subscriptions_list"][0]["cid"]}).encode()
        await system.client.request(f"$SYS.REQ.SERVER.{page['server_id']}.KICK", body, 30)

    lost = await run_cli(
        "apply", *cluster.urls, *accounts(cluster, "shop"), stdin="y\n", at_prompt=cut_the_locks_connection
    )
    assert (lost.code, "the lock was lost" in lost.out, requests) == (1, True, [])

    unlocked = await run_cli(*APPLY, *cluster.urls, "--account", f"SHOP={cluster[0].client_url('least')}")
    assert (unlocked.code, unlocked.out.count(f"subscribe to {FOR_CHANGES}"), len(requests)) == (0, 1, 4)


@pytest.mark.lengthy
async def test_an_account_whose_login_may_not_step_down_does_not_block_the_others(lab):
    cluster = lab.servers(3)
    add_user(
        cluster,
        "BANK",
        "reader",
        publish=["$JS.API.INFO", "$JS.API.*.INFO.>", "$JS.API.*.NAMES", "$JS.API.*.NAMES.*"],
    )
    await pile_up(lab, await lab.start(cluster), 6, "bank")
    await pile_up(lab, cluster, 6)
    logins = (*accounts(cluster, "shop"), "--account", f"BANK={cluster[0].client_url('reader')}")

    result = await run_cli(*APPLY, "--json", "--timeout", "1h", "--drain", "n0", *cluster.urls, *logins)

    done, skipped = (
        [row["account"] for row in result.json[part] if row["stream"]] for part in ("done", "skipped")
    )
    assert (result.code, done, skipped) == (1, ["SHOP"] * 6, ["BANK"] * 6)
    assert result.err.count("publish to $JS.API.STREAM.LEADER.STEPDOWN.") == 1


@pytest.mark.parametrize("version", [pytest.param("2.10", marks=pytest.mark.lengthy), "newest"])
async def test_a_rebalancing_and_a_drain_raise_no_warning_and_the_same_burst_from_a_script_does(lab):
    cluster = lab.servers(3)
    pages = ("VARZ", "JSZ", "RAFTZ", "HEALTHZ", "ROUTEZ", "SUBSZ")
    add_user(cluster, "SYS", "blind", publish=[f"$SYS.REQ.SERVER.*.{page}" for page in pages])
    shop = await pile_up(lab, await lab.start(cluster), streams=12)
    # The servers have only just started, which would excuse anything.
    settings = {"checks": {"frequent_elections": {"restart_grace": 0}}}
    sources = (cluster.urls, [cluster[1].client_url("sys")], [cluster[1].client_url("blind")])
    *watchers, blind = [lab.watch(targets, **settings) for targets in sources]
    for watcher in (*watchers, blind):
        await watcher.until_healthy()
    requests = await step_down_requests(shop)

    async def statuses():
        """Once they have counted every step-down so far. So each run lies between two polls."""
        for watcher in watchers:
            await watcher.until(lambda scrape: scrape.elections["stream"] >= len(requests))
        return [watcher.scrape.status("frequent_elections") for watcher in watchers]

    for flags in ((), ("--drain", "n0", *accounts(cluster, "sys")), ()):
        result = await run_cli(*APPLY, *cluster.urls, *accounts(cluster, "shop"), *flags)
        assert result.code == 0, result
        assert await statuses() == ["ok", "ok"], [own.messages("frequent_elections") for own in watchers]
    await blind.until(lambda scrape: scrape.status("frequent_elections") == "warning")
    assert "A rebalancing would look the same" in blind.messages("frequent_elections")
    assert "publish to $SYS.REQ.SERVER.*.CONNZ" in blind.messages("frequent_elections")

    for number in range(8):
        await shop.step_down(f"S{number}")
    assert await statuses() == ["warning", "warning"]


@pytest.mark.lengthy
async def test_the_timeline_has_a_run_that_is_killed_and_a_command_takes_the_exporters_maintenance_list(lab):
    cluster = await lab.cluster()
    shop = await pile_up(lab, cluster, streams=12)
    exporter = lab.daemon(*cluster.urls, "--interval", "1s", env={"NATS_BALANCE_MAINTENANCE": "n2"})
    await exporter.until_ready()
    arguments = (*cluster.urls, *accounts(cluster, "shop"), "--exporter", exporter.url)

    async with applying(*arguments, "--pace", "1h") as process:
        await until_said(process, ": moved")
        await exporter.until_operations("began")
    await exporter.until_operations("began", "ended")

    result = await run_cli("apply", "--unattended", "--json", "--pace", "0", *arguments)
    assert (result.code, len(result.json["done"])) == (0, 5), result
    assert leaders(await ask_the_api(SHOP=shop), "stream") == {"n0": 6, "n1": 6}
    await exporter.until_operations("began", "ended", "began", "ended")
    assert (await exporter.events("operation"))[-1]["message"].endswith("ended, after 5 step-downs.")

"""A timer's runs on a busy cluster that is restarted meanwhile."""

import asyncio
import json
from collections import Counter

import pytest

from nats_balance.demo.servers import until_formed
from tests.support.balancing import pile_up, step_down_requests
from tests.support.busy import busy
from tests.support.exporter import run_cli
from tests.support.moving import start_again
from tests.support.programs import both_versions

MINUTES = 20
RESTART_BEGINS = 5
"""The last server is back three minutes later, and then the runs hold back for ten."""


def moved_by(result):
    """A set, because a run repeats a step-down that a starved server has undone."""
    return {
        (row["account"], row["stream"], row["consumer"])
        for row in result.json["done"]
        # These are deleted and made again under the same names all the time.
        if not (row["stream"].startswith("BRIEF") or row["consumer"] == "brief")
    }


@both_versions
@pytest.mark.timeout(60 * (MINUTES + 6))
async def test_every_minute_for_20_minutes(lab):
    cluster = await lab.cluster()
    shop, bank = await pile_up(lab, cluster, 30, consumers=12), await lab.client(cluster, "bank")
    config = lab.folder / "config.yaml"
    logins = {
        user.upper(): {"url": cluster[0].client_url(user), "fallback_urls": [cluster[1].client_url(user)]}
        for user in ("shop", "bank")
    }
    config.write_text(json.dumps({"accounts": logins}))
    loop = asyncio.get_running_loop()

    async def pile_up_new_streams(prefix):
        for number in range(40):
            await shop.add_stream(f"{prefix}{number}")
            await shop.lead_from("n0", f"{prefix}{number}")

    async def restart_each():
        requests = [await step_down_requests(account) for account in (shop, bank)]
        for server in cluster:
            await asyncio.to_thread(server.stop)
            # The runs are a minute apart, so they meet a server that is down, and gaps between two servers.
            await asyncio.sleep(25)
            await start_again(server)
            await until_formed(cluster)
            await asyncio.sleep(45)
        return [subject for own in requests for subject in own]

    results = []
    async with busy(bank):
        began = loop.time()
        for minute in range(MINUTES + 1):
            await asyncio.sleep(max(0, began + 60 * minute - loop.time()))
            results.append(
                await run_cli(
                    "apply", "--unattended", "--json", "--pace", "0.1", "--config", config, *cluster.urls
                )
            )
            if minute in (2, 12):
                await pile_up_new_streams(f"NEW{minute}_")
            if minute == RESTART_BEGINS - 1:
                await asyncio.sleep(max(0, began + 60 * RESTART_BEGINS - 15 - loop.time()))
                restart = asyncio.create_task(restart_each())
        asked_for_during_the_restart = await restart

    for minute, result in enumerate(results):
        print(minute, result.code, result.out and (len(result.json["done"]), result.json["stopped"]))
    assert [result for result in results if result.code] == []
    assert asked_for_during_the_restart == []
    for runs in (results[:RESTART_BEGINS], results[RESTART_BEGINS:]):
        moved = Counter(group for result in runs for group in moved_by(result))
        assert set(moved.values()) == {1}, moved.most_common(3)
    assert all(results[minute].json["done"] for minute in (0, 3))

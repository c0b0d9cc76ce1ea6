"""`roll` upgrades five busy servers, while an exporter, Prometheus and Alertmanager watch."""

import asyncio
import subprocess

import pytest

from nats_balance.demo.servers import eventually
from tests.deploy.monitoring import Alertmanager, Prometheus
from tests.support.balancing import accounts
from tests.support.damage import messages_on, until_copies_hold
from tests.support.exporter import run_cli
from tests.support.ledger import MIXED, Ledger
from tests.support.programs import server_program
from tests.support.rolling import LAME_DUCK, Operator, statuses, stop_gently

STREAMS = MIXED | {"INTEREST": {"retention": "interest"}, "QUEUE2": {"retention": "workqueue"}}
FOLLOWERS = {"MIRROR": {"mirror": {"name": "R3"}}, "SOURCED": {"sources": [{"name": "R3"}]}}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["2.10"])
@pytest.mark.parametrize("is_killed", [False, True], ids=["in one run", "killed midway"])
async def test_five_servers_go_to_the_newest_with_nothing_lost_and_no_alert(lab, is_killed):
    cluster, newest = lab.servers(5), server_program("newest")
    wanted = subprocess.run([newest, "--version"], capture_output=True, text=True, check=True).stdout.split()[
        -1
    ]
    for server in cluster:
        server.settings |= LAME_DUCK
    shop = await lab.client(await lab.start(cluster))
    for name, config in STREAMS.items():
        await shop.add_stream(name, **config)
    for name, config in FOLLOWERS.items():
        await shop.add_stream(name, subjects=None, **config)
    ledger = Ledger(shop, STREAMS)
    await ledger.add_consumers()
    exporter = lab.daemon(*cluster.urls, "--interval", "2s")
    alertmanager = await Alertmanager.start(lab)
    prometheus = await Prometheus.start(lab, [(exporter, {})], alertmanager)
    operator = await Operator.of(lab, cluster, newest)
    arguments = ("--yes", cluster[0].client_url("sys"), *accounts(cluster, "shop"), "--to-version", wanted)
    order = cluster.without(await cluster.meta_leader()).names

    async def kill_the_roll(server):
        await stop_gently(server)
        first.kill()
        server.program = newest
        server.start()
        return 0

    async with ledger.under_load():
        if is_killed:
            operator.instead[order[2]] = kill_the_roll
            first = operator.start_roll(*arguments, env={})
            assert await asyncio.to_thread(first.wait) == -9
        result = await run_cli("roll", "--json", "--restart", operator.command, *arguments)
        print(result.err)
        assert result.code == 0
        await ledger.until_all_work()

    assert (sorted(operator.asked), operator.unhealthy_when_asked) == (cluster.names, [])
    assert {f"v{(await server.get('varz'))['version']}" for server in cluster} == {wanted}
    skipped = {name for name, (status, _) in statuses(result).items() if status == "skipped"}
    assert skipped == set(order[:3] if is_killed else ())
    assert await ledger.lost() == []
    origin = (await shop.insist("STREAM.INFO.R3"))["state"]["messages"]
    for name in FOLLOWERS:
        group = await shop.group(name)
        members = [cluster.named(own) for own in (group["leader"], *(p["name"] for p in group["replicas"]))]
        await until_copies_hold(members, name, origin, origin, origin)

    for name in ("QUEUE", "QUEUE2", "INTEREST"):
        # The consumers have been keeping up.
        assert max(filter(None, await messages_on(cluster, name)), default=0) < 20

    async def is_quiet():
        return not await prometheus.query('ALERTS{severity!="info"}') or alertmanager.delivered

    await eventually(is_quiet, "no alert to be even pending", timeout=200)
    assert (await prometheus.alerts_ever("firing"), alertmanager.delivered) == (set(), [])
    print({name: len(own) for name, own in ledger.stored.items()}, await prometheus.alerts_ever("pending"))

"""During an upgrade to NATS 2.15, a mirror's new leader can crash its old followers."""

import pytest

from nats_balance.demo.servers import eventually
from tests.support.balancing import accounts
from tests.support.exporter import run_cli
from tests.support.gate import gate, reasons, restart
from tests.support.programs import server_program
from tests.support.rolling import LAME_DUCK, Operator
from tests.support.workload import publish

pytestmark = [pytest.mark.lengthy, pytest.mark.parametrize("version", ["2.10"])]


async def mirror_with_gaps(lab, leader):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings |= LAME_DUCK
    shop = await lab.client(await lab.start(cluster))
    await shop.add_stream("ORIGIN", subjects=["a", "b"])
    await shop.add_stream("MIRROR", subjects=None, mirror={"name": "ORIGIN", "filter_subject": "a"})
    await shop.lead_from(leader, "MIRROR")
    return cluster, shop


async def make_a_gap(shop):
    for subject in "abba":
        await publish(shop, subject, 1)


@pytest.mark.parametrize("is_flag_off", [False, True])
async def test_the_gate_says_no_exactly_where_the_old_follower_would_crash(lab, is_flag_off):
    cluster, shop = await mirror_with_gaps(lab, "n1")
    new, leader, follower = cluster
    first = await gate(new.name, cluster, "--to-version=2.15", "--wait=30s")
    assert (first.code, "js_raft_delete_range" in str(first.json["notes"])) == (0, True)
    if is_flag_off:
        new.settings["feature_flags"] = {"js_raft_delete_range": False}
    await restart(cluster, new, server_program("newest"))
    assert (await gate(follower.name, cluster, "--wait=40s")).code == 0

    answer = await gate(leader.name, cluster)
    plan = await run_cli("plan", "--json", "--drain", leader.name, *cluster.urls)

    assert reasons(answer) == (set() if is_flag_off else {("old_follower", "crashes", "n2", "MIRROR")})
    assert ("MIRROR" in [move["stream"] for move in plan.json["moves"]]) == is_flag_off
    await shop.lead_from(new.name, "MIRROR")
    await make_a_gap(shop)

    async def has_shown():
        if not is_flag_off:
            return not follower.running
        jsz = await follower.get("jsz?streams=true")
        details = [own for account in jsz["account_details"] for own in account.get("stream_detail", ())]
        return any(own["name"] == "MIRROR" and own["state"]["last_seq"] == 4 for own in details)

    await eventually(has_shown, "the follower to crash, or to pass the gap")


@pytest.mark.parametrize("has_login", [True, False])
async def test_a_roll_lets_no_new_server_lead_it_while_an_old_one_follows(lab, has_login):
    cluster, shop = await mirror_with_gaps(lab, "n0")
    _, second, _ = [*cluster.without(leader := await cluster.meta_leader()).names, leader]
    await shop.lead_from(second, "MIRROR")
    operator = await Operator.of(lab, cluster, server_program("newest"))

    async def restart_between_gaps(server):
        await make_a_gap(shop)
        return await operator.restart(server)

    operator.instead = dict.fromkeys(cluster.names, restart_between_gaps)
    result = await operator.roll("--yes", *cluster.urls, *(accounts(cluster, "shop") if has_login else ()))

    assert (result.code, operator.unhealthy_when_asked) == (0, []), result.err
    assert operator.asked[-1] == (leader if has_login else second)
    assert not any(
        "panic" in (cluster.named(name).folder / "log").read_text() for name in operator.asked[:-1]
    )

"""`roll` on real servers, run again after it was killed or had stopped."""

import asyncio

import pytest

from tests.support.balancing import accounts, pile_up
from tests.support.rolling import expected_order, start, stop_gently

lengthy = pytest.mark.lengthy


@lengthy
@pytest.mark.parametrize("turn", [0, 1, 2])
@pytest.mark.parametrize("moment", ["before the stop", "while it is down"])
async def test_a_roll_that_is_killed_goes_on_and_one_that_has_ended_begins_anew(lab, turn, moment):
    cluster, operator = await start(lab, lab.servers(3))
    await pile_up(lab, cluster, streams=3)
    arguments = ("--yes", *cluster.urls, *accounts(cluster, "shop"))
    order, killed = await expected_order(cluster), asyncio.Event()

    async def kill_the_roll(server):
        if moment == "while it is down":
            await stop_gently(server)
        first.kill()
        killed.set()
        return 0

    operator.instead[order[turn]] = kill_the_roll
    first = operator.start_roll(*arguments)
    await killed.wait()
    operator.asked.clear()
    second = asyncio.create_task(operator.roll(*arguments))
    if moment == "while it is down":
        cluster.named(order[turn]).start()

    assert (await second).code == 0, second.result().err
    assert sorted(operator.asked) == sorted(order[turn + (moment == "while it is down") :])
    operator.asked.clear()
    assert (await operator.roll(*arguments)).code == 0
    assert (sorted(operator.asked), operator.unhealthy_when_asked) == (cluster.names, [])


@lengthy
async def test_a_server_that_an_unfinished_roll_skipped_does_not_pass_for_restarted(lab):
    cluster, operator = await start(lab, lab.servers(3))
    first, second, third = await expected_order(cluster)

    async def fail(_):
        return 1

    operator.instead[third] = fail
    arguments = ("--yes", *cluster.urls, *accounts(cluster, "shop"))
    assert (await operator.roll(*arguments, "--skip", first)).code == 1
    assert (await operator.roll(*arguments)).code == 0

    assert operator.asked == [second, third, first, third]


@lengthy
@pytest.mark.parametrize("fault", ["its command fails after the stop", "the last server crashes"])
async def test_after_a_stop_the_next_run_restarts_just_what_the_command_has_not_dealt_with(lab, fault):
    cluster, operator = await start(lab, lab.servers(3))
    first, second, third = await expected_order(cluster)
    is_failure = fault == "its command fails after the stop"

    async def go_wrong(server):
        if is_failure:
            await stop_gently(server)
            return 100
        cluster.named(third).kill()
        return await operator.restart(server)

    operator.instead[second] = go_wrong
    # The server that crashes is the one that the run has told of its progress first.
    entrance = cluster.named(first if is_failure else third)
    arguments = ("--yes", *cluster.urls, f"--account=SHOP={entrance.client_url('shop')}")
    assert (await operator.roll(*arguments)).code == 1
    cluster.named(second if is_failure else third).start()
    again = await operator.roll(*arguments)

    assert again.code == 0, again.err
    assert sorted(operator.asked[2:]) == sorted([second, third] if is_failure else [third]), again.err


@lengthy
async def test_the_next_run_waits_for_the_command_that_a_killed_one_has_left(lab):
    cluster, operator = await start(lab, lab.servers(3))
    order, killed, goes_on = await expected_order(cluster), asyncio.Event(), asyncio.Event()

    async def take_long(server):
        first.kill()
        killed.set()
        await goes_on.wait()
        return await operator.restart(server)

    operator.instead[order[0]] = take_long
    arguments = ("--yes", *cluster.urls, *accounts(cluster.without(order[0]), "shop"))
    first = operator.start_roll(*arguments)
    await killed.wait()
    refused = await operator.roll(*arguments, "--wait=3s")
    second = asyncio.create_task(operator.roll(*arguments))
    goes_on.set()

    assert (refused.code, f"still running for {order[0]}" in refused.err) == (3, True)
    assert (await second).code == 0
    assert (sorted(operator.asked), operator.unhealthy_when_asked) == (cluster.names, [])

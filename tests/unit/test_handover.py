"""Polls that read some servers before an election and the others after it."""

import pytest

from bench.fleet import Fleet
from tests.support.exporter import run_here
from tests.support.simulated import views_in

CHECKS = ("meta_peer_lost", "group_degraded")


@pytest.fixture
async def simulation(simulate):
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2], size=100)
    return await simulate(fleet)


def edit_groups(simulation, name, polls, change):
    """For the next polls, `change` is given each group as that server shows it."""
    last = simulation.requests[name, "varz"] + polls

    def edit(page, reply):
        if page == "jsz" and simulation.requests[name, "varz"] <= last:
            for view in (reply["meta_cluster"], *views_in(reply)):
                change(view)

    simulation.edit[name] = edit


def elect_without_nats_2(simulation, polls):
    """nats-1 wins. It has not heard from nats-2, which knows of no leader."""

    def unheard(view):
        for peer in view["replicas"]:
            if peer["name"] == "nats-2":
                peer |= {"active": 0, "current": False, "lag": 5000}

    for group in (simulation.fleet.meta, *simulation.fleet.streams()):
        group.elect("nats-1")
    edit_groups(simulation, "nats-1", polls, unheard)
    edit_groups(simulation, "nats-2", polls, lambda view: view.pop("leader"))


@pytest.mark.parametrize(("polls", "then"), [(1, ["ok", "ok"]), (9, ["critical", "warning"])])
async def test_a_member_that_was_read_too_early_is_unknown_for_one_poll(simulation, polls, then):
    watcher = simulation.watch()
    await watcher.poll()

    elect_without_nats_2(simulation, polls)

    first, second = await watcher.poll(), await watcher.poll()
    assert [first.status(check) for check in CHECKS] == ["unknown", "unknown"]
    assert first.value("meta_fault_tolerance") is None
    assert [second.status(check) for check in CHECKS] == then


@pytest.mark.parametrize(
    ("command", "polls", "code"),
    [
        (["check"], 1, 0),
        (["check"], 99, 2),
        (["can-restart", "--server", "nats-0"], 1, 0),
        (["can-restart", "--server", "nats-0"], 99, 1),
    ],
)
async def test_a_command_reads_such_a_member_again(simulation, command, polls, code):
    elect_without_nats_2(simulation, polls)

    assert (await run_here(*command, *simulation.urls.values())).code == code


@pytest.mark.parametrize(("polls", "code"), [(2, 0), (99, 2)])
async def test_check_waits_out_an_election_of_the_meta_group(simulation, polls, code):
    simulation.fleet.accounts.clear()
    for name in simulation.urls:
        edit_groups(simulation, name, polls, lambda view: view.pop("leader"))

    assert (await run_here("check", *simulation.urls.values())).code == code

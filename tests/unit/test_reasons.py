"""What an answer or a finding says, and what `--accept` changes."""

import pytest

from bench.fleet import Fleet
from tests.support.copies import one_stream, serve
from tests.support.exporter import run_here
from tests.support.simulated import piled_up, refuse


def damage(simulation, **copies):
    """By stream, the server whose copy has lost messages."""

    def change(name, _poll, stream, _reply):
        if copies.get(stream["name"]) == name:
            stream["state"]["messages"] -= 5

    serve(simulation, change)


async def test_accepting_one_stream_leaves_the_others_blocking_and_says_what_is_at_stake(simulate):
    fleet = one_stream()
    fleet.add_stream("it's", [0, 1, 2], size=45_000)
    simulation = await simulate(fleet)
    damage(simulation, **{"S": "nats-2", "it's": "nats-2"})
    ask = ("can-restart", "--server", "nats-1", *simulation.urls.values())

    one = await run_here(*ask, "--accept", "APP/S")
    both = await run_here(*ask, "--accept", "APP/S", env={"NATS_BALANCE_ACCEPT": "APP/it's APP/TYPO"})

    assert (one.code, both.code) == (1, 0)
    assert """take the risk with '--accept=APP/it'"'"'s'""" in one.out
    assert "at stake. The copy on nats-2 is damaged" in both.out
    assert "No server lists APP/TYPO" in both.out


@pytest.mark.parametrize("name", ["S", "APP/", "APP/*", "/S", "APP/S/c."])
async def test_only_a_streams_full_name_can_be_accepted(name):
    answer = await run_here("can-restart", "--server", "n", "--accept", name, "127.0.0.1:1")
    assert (answer.code, "--accept: expected ACCOUNT/STREAM" in answer.err) == (3, True)


async def test_accepting_never_covers_the_meta_group(simulate):
    simulation = await simulate(one_stream())
    simulation.fleet.servers["nats-2"].dead = True
    answer = await run_here(
        "can-restart", "--json", "--server", "nats-1", "--accept", "APP/S", *simulation.urls.values()
    )
    (reason,) = answer.json["reasons"]
    assert (answer.code, answer.json["blocking"], reason["groups"][0]["kind"]) == (1, [], "meta")
    assert reason["step"].startswith("Bring nats-2 back")


async def test_a_plan_goes_around_an_accepted_stream_that_is_damaged(simulate):
    fleet = piled_up()
    fleet.accounts["APP"]["S0"].bytes = 45_000
    simulation = await simulate(fleet)
    damage(simulation, S0="nats-2")
    plan = ("plan", "--json", "--drain", "nats-0", *simulation.urls.values())
    assert (await run_here(*plan)).code == 3

    moved = {move["stream"] for move in (await run_here(*plan, "--accept", "APP/S0")).json["moves"]}

    assert moved == fleet.accounts["APP"].keys() - {"S0"}


async def test_a_yes_says_that_another_server_is_in_maintenance(simulate):
    ask = ("can-restart", "--server", "nats-1", *(await simulate(one_stream())).urls.values())
    maintenance = {"NATS_BALANCE_MAINTENANCE": "nats-1,nats-2"}
    text, answer = await run_here(*ask, env=maintenance), await run_here(*ask, "--json", env=maintenance)
    assert (text.code, "in maintenance: nats-2." in text.out, answer.json["in_maintenance"]) == (
        0,
        True,
        ["nats-2"],
    )


async def test_balance_is_unknown_while_groups_have_no_leader(simulate):
    fleet = Fleet.of(3)
    for number in range(30):
        fleet.add_stream(f"S{number}", [0, 1, 2], leader=number % 3, size=1000)
    watcher = (await simulate(fleet)).watch(checks={"load_imbalance": {"window": "20s"}})
    for _ in range(4):
        before = await watcher.poll()

    for stream in list(fleet.streams())[3:]:
        stream.leader = None

    after = await watcher.poll()
    for check in ("leader_imbalance", "load_imbalance", "leader_colocation"):
        assert (before.status(check), after.status(check)) == ("ok", "unknown")


@pytest.mark.parametrize(("naming_it", "status"), [(1, "critical"), (3, "unknown")])
async def test_a_meta_leader_that_does_not_answer_is_never_ok(simulate, naming_it, status):
    simulation = await simulate(Fleet.of(6))
    for number in range(3):
        simulation.fleet.servers[f"nats-{number}"].dead = True
    for number in range(3 + naming_it, 6):
        simulation.edit[f"nats-{number}"] = lambda _, reply: reply.get("meta_cluster", {}).pop("leader", None)
    assert (await simulation.watch().poll()).status("meta_no_leader") == status


async def test_a_whole_zone_that_is_down_is_named(simulate):
    simulation = await simulate(Fleet.of(5, zones="abbcc"))
    watcher = simulation.watch()
    await watcher.poll()
    for name, is_named in (("nats-3", False), ("nats-4", True)):
        simulation.fleet.servers[name].dead = True
        await watcher.poll()
        assert ("All of zone c is down" in watcher.messages("server_unreachable")) == is_named


@pytest.mark.parametrize(("is_dead", "state"), [(False, "unknown"), (True, "unavailable")])
async def test_an_r1_stream_is_unavailable_only_if_its_peers_miss_its_server_too(simulate, is_dead, state):
    simulation = await simulate(one_stream())
    simulation.fleet.add_stream("ONE", [2])
    watcher = simulation.watch()
    await watcher.poll()
    simulation.misbehave["nats-2"], simulation.fleet.servers["nats-2"].dead = refuse, is_dead
    simulation.tick()

    assert (await watcher.monitor.poll()).catalog.find_stream("ONE").state == state


@pytest.mark.parametrize(
    ("targets", "has_note"),
    [
        (["nats://sys:sys@nats-0:4222"], True),
        (["nats-0:8222", "--discover"], True),
        (["nats://sys:sys@nats-0:4222", "nats://sys:sys@nats-1:4222"], False),
        (["nats://sys:sys@nats.nats.svc:4222"], False),
        (["dns+http://nats-headless:8222"], False),
    ],
)
async def test_one_address_as_the_only_way_to_all_servers_gets_a_note(targets, has_note):
    result = await run_here("check-config", *targets)
    assert (result.code, "is the only target" in result.err, "sys:sys" in result.err) == (0, has_note, False)


@pytest.mark.parametrize(("cuts", "cause"), [([], "out_of_touch"), ([{"nats-0", "nats-2"}], "cut_off")])
async def test_a_copy_without_a_route_to_its_leader_is_not_told_to_restart(simulate, cuts, cause):
    simulation = await simulate(one_stream())
    simulation.fleet.cut_routes = cuts

    def unheard(_name, _poll, stream, _reply):
        for replica in stream["cluster"]["replicas"]:
            replica |= {"current": False, "active": 60 * 10**9} if replica["name"] == "nats-2" else {}

    serve(simulation, unheard)
    answer = await run_here("can-restart", "--json", "--server", "nats-1", *simulation.urls.values())

    of_stream = [
        own for own in answer.json["reasons"] if any(row["kind"] == "stream" for row in own["groups"])
    ]
    assert [(own["cause"], own["server"]) for own in of_stream] == [(cause, "nats-2")]

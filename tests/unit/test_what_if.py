import pytest

from bench.fleet import Fleet
from tests.support.exporter import run_here


@pytest.fixture
async def simulation(simulate):
    fleet = Fleet.of(5, zones="aabbc")
    fleet.add_stream("SPREAD", [0, 2, 4])
    fleet.add_stream("CROWDED", [0, 1, 4]).add_consumer("c")
    fleet.add_stream("PAIR", [2, 3])
    fleet.add_stream("SINGLE", [3])
    return await simulate(fleet)


def names(groups):
    return {"/".join(filter(None, (group["stream"], group["consumer"]))) for group in groups}


async def ask(simulation, *arguments, servers=None, **options):
    return await run_here(
        *arguments, *(simulation.urls[name] for name in servers or simulation.urls), **options
    )


async def test_servers_and_zones(simulation):
    fine = await ask(simulation, "what-if", "--lose-zone", "c")
    assert (fine.code, "Nothing stops" in fine.out) == (0, True)

    result = await ask(
        simulation,
        "what-if",
        "--json",
        "--lose-zone",
        "A",
        "--lose-server",
        "nats-3",
        env={"NATS_BALANCE_FILTERS_EXCLUDE_STREAMS": "*"},
    )

    assert (result.code, result.json["meta_has_quorum"]) == (1, False)
    assert names(result.json["groups_without_quorum"]) == {"CROWDED", "CROWDED/c", "PAIR"}
    assert names(result.json["unreplicated_lost"]) == {"SINGLE"}


async def test_it_never_says_safe_when_it_cannot_tell(simulation):
    partial = await ask(simulation, "what-if", "--lose-server", "nats-4", servers=["nats-4"])
    assert (partial.code, "Nothing stops" in partial.out) == (3, False)
    mistyped = await ask(simulation, "what-if", "--lose-server", "nats-9")
    assert (mistyped.code, "no member is named nats-9" in mistyped.err) == (3, True)

    simulation.fleet.servers["nats-1"].tags = []
    unzoned = await ask(simulation, "what-if", "--lose-zone", "c")
    assert (unzoned.code, unzoned.out, "the zone of nats-1 is not known" in unzoned.err) == (3, "", True)


async def test_a_ready_server_whose_replicas_are_far_behind_blocks_the_next_restart(simulation):
    spread = simulation.fleet.accounts["APP"]["SPREAD"]
    spread.lag = {"nats-2": 20, "nats-4": 20}
    assert (await ask(simulation, "can-restart", "--server", "nats-0")).code == 0

    spread.lag["nats-2"] = 50_000
    result = await ask(simulation, "can-restart", "--server", "nats-0", "--wait", "1s")
    assert (result.code, "Waiting" in result.err) == (1, True)
    assert "stream APP/SPREAD on nats-0, nats-2 (50,000 behind)" in result.out
    assert names(
        (await ask(simulation, "what-if", "--json", "--lose-server", "nats-4")).json["groups_without_quorum"]
    ) == {"SPREAD"}


async def test_r1_and_r2_are_listed_and_do_not_block(simulation):
    result = await ask(simulation, "can-restart", "--json", "--server", "nats-3")
    assert (result.code, names(result.json["interrupted"]), result.json["blocking"]) == (
        0,
        {"PAIR", "SINGLE"},
        [],
    )

    simulation.fleet.accounts["APP"]["PAIR"].replicas = 3
    assert (await ask(simulation, "can-restart", "--server", "nats-3")).code == 1


async def test_the_meta_group_blocks_too(simulation):
    for name in ("nats-1", "nats-4"):
        simulation.fleet.servers[name].dead = True
    result = await ask(simulation, "can-restart", "--json", "--server", "nats-3")
    assert (result.code, result.json["meta_blocks"]) == (1, True)


def on_jsz(change):
    """`change` is given the reply, and the detail of stream SPREAD."""

    def edit(page, reply):
        for account in reply["account_details"] if page == "jsz" else ():
            change(reply, next(stream for stream in account["stream_detail"] if stream["name"] == "SPREAD"))

    return edit


async def test_a_yes_says_what_is_down_and_what_margin_is_left(simulation):
    del simulation.fleet.accounts["APP"]["CROWDED"], simulation.fleet.accounts["APP"]["SPREAD"]
    whole = await ask(simulation, "can-restart", "--server", "nats-0")
    assert "No server is down.\nWhile it is away, 1 more server may fail." in whole.out

    simulation.fleet.servers["nats-4"].dead = True
    answer = (await ask(simulation, "can-restart", "--json", "--server", "nats-0")).json
    assert (answer["can_restart"], answer["already_down"], answer["margin"]) == (True, ["nats-4"], 0)


async def test_a_waiting_yes_must_hold(simulation):
    spread = simulation.fleet.accounts["APP"]["SPREAD"]

    def fall_behind_after_one_poll(page, _reply):
        if page == "varz" and simulation.requests["nats-0", "varz"] > 1:
            spread.lag["nats-2"] = 50_000

    simulation.edit["nats-0"] = fall_behind_after_one_poll
    assert (await ask(simulation, "can-restart", "--server", "nats-0", "--wait", "20s")).code == 1


async def test_a_restarted_server_counts_only_once_it_names_a_leader(simulation):
    simulation.restart("nats-2")
    simulation.edit["nats-2"] = on_jsz(lambda _, stream: stream["cluster"].pop("leader"))
    verdict = await ask(simulation, "can-restart", "--json", "--server", "nats-4")
    assert (verdict.code, names(verdict.json["blocking"])) == (1, {"SPREAD"})

    simulation.edit.clear()
    assert (await ask(simulation, "can-restart", "--server", "nats-4")).code == 0


async def test_a_member_that_raft_still_counts_raises_the_quorum(simulate):
    fleet = Fleet.of(5)
    consumer = fleet.add_stream("S", [0, 1, 2]).add_consumer("c")
    simulation = await simulate(fleet)
    question = ("can-restart", "--server", "nats-1", "--json", *simulation.urls.values())
    assert (await run_here(*question)).code == 0

    consumer.stale_peers = 1

    gate = await run_here(*question)
    assert (gate.code, [row["consumer"] for row in gate.json["blocking"]]) == (1, ["c"])
    watcher = simulation.watch()
    await watcher.until(lambda scrape: scrape.status("group_degraded") == "warning")
    assert "its quorum is 3 of its 3 members" in watcher.messages("group_degraded")
    consumer.stale_peers = 0
    assert (await watcher.poll()).status("group_degraded") == "ok"


@pytest.mark.parametrize(
    ("version", "undercounting", "may_restart"),
    [
        ("2.15.1", [], [0, 1, 2]),
        ("2.15.1", [2], [2]),
        ("2.15.1", [1, 2], []),
        ("2.15.1", [0, 1, 2], []),
        ("2.11.17", [0, 1, 2], [0, 1, 2]),
    ],
)
async def test_a_quorum_that_counts_every_vote_must_remain(simulate, version, undercounting, may_restart):
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2])
    simulation = await simulate(fleet)

    def editor(size):
        def edit(page, reply):
            if page == "varz":
                reply["version"] = version
            for node in reply.get("APP", {}).values() if page == "raftz" else ():
                node["size"] = size

        return edit

    simulation.edit = {f"nats-{n}": editor(2 if n in undercounting else 3) for n in range(3)}
    urls = simulation.urls.values()

    gates = [await run_here("can-restart", "--json", "--server", name, *urls) for name in simulation.urls]
    report = await run_here("check", *urls)

    assert [gate.code for gate in gates] == [int(n not in may_restart) for n in range(3)]
    assert {own["cause"] for gate in gates for own in gate.json["reasons"]} <= {"uncounted_peer"}
    assert ("Raft does not count" in " ".join(report.out.split())) == (len(may_restart) < 3)

"""Comparing copies, on simulated replies: every kind of difference, on idle and busy streams."""

from datetime import datetime, timedelta

import pytest

from bench.fleet import Fleet
from tests.support.copies import one_stream, serve, verdicts
from tests.support.exporter import run_here
from tests.support.simulated import refuse

NOW = datetime.fromisoformat("2026-01-02T00:00:00+00:00")


@pytest.fixture
async def simulation(simulate):
    return await simulate(one_stream())


def holding(first, last, lost=0):
    newest = NOW + timedelta(milliseconds=last)
    return {
        "first_seq": first,
        "last_seq": last,
        "messages": last - first + 1 - lost,
        "last_ts": newest.isoformat(),
    }


def states(state_of):
    return lambda name, poll, stream, _reply: stream["state"].update(state_of(name, poll))


DAMAGE = {
    "a middle block": lambda end: holding(1, end, lost=20),
    "the first block": lambda end: holding(21, end),
    "one message": lambda end: holding(1, end, lost=1),
}


@pytest.mark.parametrize("damaged", ["nats-0", "nats-2"], ids=["the leader", "a follower"])
@pytest.mark.parametrize("writes", [0, 1000], ids=["idle", "busy"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
async def test_a_copy_that_lost_messages_is_named_and_is_the_only_one_that_may_restart(
    simulation, damage, writes, damaged
):
    def state(name, poll):
        # Each server is read a little later than the one before.
        end = 45 + writes * poll + writes // 10 * int(name[-1])
        return damage(end) if name == damaged else holding(1, end)

    serve(simulation, states(state))
    assert await verdicts(simulation) == ([damaged], [damaged])


@pytest.mark.parametrize(
    ("config", "whole", "damaged"),
    [
        (
            {"max_msgs": 500},
            lambda end: holding(end - 499, end),
            lambda end: holding(end - 499, end, lost=20),
        ),
        (
            {"retention": "workqueue"},
            lambda end: holding(end - 499, end),
            lambda end: holding(end - 499, end, lost=20),
        ),
        ({}, lambda end: holding(1, end, lost=end - 100), lambda end: holding(1, end, lost=end - 80)),
    ],
    ids=["capped", "work queue", "KV"],
)
async def test_a_loss_shows_even_where_messages_are_removed_faster_than_that(
    simulation, config, whole, damaged
):
    def state(name, poll):
        return (damaged if name == "nats-2" else whole)(10_000 * (poll + 1) + 300 * int(name[-1]))

    serve(simulation, states(state), **config)
    assert await verdicts(simulation) == (["nats-2"], ["nats-2"])


async def test_a_copy_that_holds_more_than_two_that_agree_blocks_every_restart(simulation):
    serve(simulation, states(lambda name, _: holding(1, 45, lost=0 if name == "nats-2" else 20)))
    assert await verdicts(simulation) == (["nats-2"], [])


@pytest.mark.parametrize("leaders_clock_ahead", [0, 0.5, -3600])
@pytest.mark.parametrize("lacks", [1, 7000])
async def test_a_copy_that_stays_short_blocks_whatever_the_clocks_say(simulation, leaders_clock_ahead, lacks):
    def change(name, _poll, stream, reply):
        stream["state"] |= holding(1, 8000 - lacks if name == "nats-2" else 8000) | {
            "last_ts": NOW.isoformat()
        }
        if name == "nats-0":
            reply["now"] = (NOW + timedelta(seconds=leaders_clock_ahead)).isoformat()

    serve(simulation, change)
    assert await verdicts(simulation) == (["nats-2"], ["nats-2"])


async def test_a_copy_that_keeps_up_under_the_wrong_sequences_is_damaged(simulation):
    def state(name, poll):
        whole = holding(1, 45 + 10 * poll)
        return holding(1, 44 + 10 * poll) | {"last_ts": whole["last_ts"]} if name == "nats-2" else whole

    serve(simulation, states(state))
    assert await verdicts(simulation) == (["nats-2"], ["nats-2"])


async def test_a_copy_that_is_catching_up_blocks_and_is_not_called_damaged(simulation):
    serve(simulation, states(lambda name, poll: holding(1, 50 + poll if name == "nats-2" else 8000 + poll)))
    assert await verdicts(simulation) == ([], ["nats-2"])


@pytest.mark.parametrize(
    ("paused", "stalled"),
    [("PPPP--", ".....S"), ("PP-PP-P", "......."), ("P---", "..SS")],
    ids=["it ends", "it starts anew", "it gives up"],
)
async def test_a_copy_has_stalled_only_once_its_server_no_longer_catches_it_up(simulation, paused, stalled):
    def behind(page, reply):
        if page == "jsz":
            reply["account_details"][0]["stream_detail"][0]["state"].update(holding(1, 24))

    def being_filled(page, reply):
        behind(page, reply)
        for account in reply.keys() - {"SYS"} if page == "raftz" else ():
            for node in reply[account].values():
                node["paused"] = True

    serve(simulation, states(lambda *_: holding(1, 25)))
    watcher, seen = simulation.watch(), ""
    await watcher.until_healthy()
    for state in paused:
        simulation.edit["nats-2"] = being_filled if state == "P" else behind
        await watcher.poll()
        seen += "S" if "has stalled" in watcher.messages("replica_diverged") else "."

    assert seen == stalled


@pytest.mark.parametrize("polls_behind", [1, 3])
async def test_a_copy_that_trails_a_busy_stream_by_a_moment_is_healthy(simulation, polls_behind):
    def state(name, poll):
        end = 1000 * (10 + poll - (polls_behind if name == "nats-2" else 0))
        return holding(end - 499, end)

    serve(simulation, states(state))
    assert await verdicts(simulation) == ([], ["nats-0", "nats-1", "nats-2"])


@pytest.mark.parametrize(("clock_ahead", "blamed"), [(600, []), (0, ["nats-2"])])
async def test_a_server_whose_clock_runs_ahead_may_expire_messages_early(simulation, clock_ahead, blamed):
    def change(name, _poll, stream, reply):
        # One message a second, kept for an hour; nats-2 lacks the oldest ten minutes.
        gone = 600 if name == "nats-2" else 0
        oldest = NOW - timedelta(seconds=3600 - gone)
        stream["state"] |= holding(1 + gone, 3600) | {
            "first_ts": oldest.isoformat(),
            "last_ts": NOW.isoformat(),
        }
        if name == "nats-2":
            reply["now"] = (NOW + timedelta(seconds=clock_ahead)).isoformat()

    serve(simulation, change, max_age=3600 * 10**9)
    assert (await verdicts(simulation))[0] == blamed


@pytest.mark.parametrize(
    "change",
    [
        lambda stream: stream["cluster"].update(raft_group="S-R3F-other"),
        lambda stream: stream.update(created="2025-01-01T00:00:00Z"),
        lambda stream: [c["delivered"].update(consumer_seq=3) for c in stream.get("consumer_detail", ())],
    ],
    ids=["Raft group", "creation time", "a consumer's position"],
)
async def test_another_identity_or_position_is_a_difference(simulation, change):
    serve(simulation, lambda name, _poll, stream, _reply: name == "nats-2" and change(stream))
    assert await verdicts(simulation) == (["nats-2"], ["nats-2"])


async def test_in_serve_a_difference_counts_at_the_third_poll_and_ends_at_once(simulation):
    watcher = simulation.watch()
    await watcher.poll()
    serve(simulation, states(lambda name, _: holding(1, 45, lost=20 if name == "nats-2" else 0)))
    assert [(await watcher.poll()).status("replica_diverged") for _ in range(4)] == [
        "ok",
        "ok",
        "warning",
        "warning",
    ]
    simulation.edit.clear()
    assert set((await watcher.poll()).statuses.values()) == {"ok"}


async def test_after_a_restart_a_difference_is_unknown_and_never_ok(simulation):
    watcher = simulation.watch()
    await watcher.poll()
    simulation.restart("nats-2")
    serve(simulation, states(lambda name, _: holding(1, 45, lost=20 if name == "nats-2" else 0)))
    assert [(await watcher.poll()).status("replica_diverged") for _ in range(3)] == [
        "unknown",
        "unknown",
        "warning",
    ]


async def test_a_damaged_copy_that_takes_the_lead_after_a_poll_without_it_is_never_ok(simulation):
    serve(simulation, states(lambda name, _: holding(1, 45, lost=20 if name == "nats-2" else 0)))
    watcher = simulation.watch()
    await watcher.poll()
    simulation.misbehave["nats-2"] = refuse
    await watcher.poll()
    simulation.misbehave.clear()
    simulation.fleet.accounts["APP"]["S"].elect("nats-2")

    statuses = [(await watcher.poll()).status("replica_diverged") for _ in range(3)]

    assert statuses == ["unknown", "unknown", "warning"]


async def test_on_five_servers_a_damaged_copy_blocks_although_a_quorum_is_left(simulate):
    fleet = Fleet.of(5)
    fleet.add_stream("S", [0, 1, 2, 3, 4], size=45_000)
    simulation = await simulate(fleet)
    serve(simulation, states(lambda name, _: holding(1, 45, lost=20 if name == "nats-2" else 0)))

    assert await verdicts(simulation) == (["nats-2"], ["nats-2"])
    assert (await run_here("what-if", "--lose-server", "nats-0", *simulation.urls.values())).code == 3


@pytest.mark.parametrize(("is_dead", "code"), [(False, 3), (True, 0)], ids=["it runs", "it is dead"])
async def test_on_five_servers_a_copy_that_cannot_be_read_blocks_while_it_could_lead(simulate, is_dead, code):
    fleet = Fleet.of(5)
    fleet.add_stream("S", [0, 1, 2, 3, 4], size=45_000)
    fleet.servers["nats-2"].dead = is_dead
    simulation = await simulate(fleet)
    simulation.misbehave["nats-2"] = refuse

    for question in (["can-restart", "--server"], ["what-if", "--lose-server"]):
        answer = await run_here(*question, "nats-0", *simulation.urls.values())

        assert answer.code == code, question
        assert is_dead or "no data from nats-2" in answer.out


async def test_an_unread_copy_is_no_doubt_about_a_loss_that_spares_its_stream(simulate):
    fleet = Fleet.of(7)
    fleet.add_stream("S", [0, 1, 2, 3, 4], size=45_000)
    simulation = await simulate(fleet)
    simulation.misbehave["nats-2"] = refuse

    assert (await run_here("what-if", "--lose-server", "nats-6", *simulation.urls.values())).code == 0


async def test_odd_figures_of_one_stream_cost_no_server(simulation):
    odd = {"first_seq": 2**63 + 5, "last_seq": 2**64 - 1, "messages": 2**64 - 1, "bytes": 2**64 - 9}
    serve(simulation, lambda _name, _poll, stream, _reply: stream.update(state=odd, consumer_detail=[None]))
    assert set((await simulation.watch().poll()).statuses.values()) == {"ok"}


@pytest.mark.slow
@pytest.mark.parametrize("outsider", ["nats-0", "nats-2"])
@pytest.mark.parametrize("spell", ["the outsider leads", "nobody leads"])
async def test_a_stream_split_between_two_raft_groups_does_not_pass_for_one_made_again(
    simulation, outsider, spell
):
    simulation.fleet.accounts["APP"]["S"].elect("nats-1")
    in_spell = False

    def change(name, _poll, stream, _reply):
        view = stream["cluster"]
        if name == outsider:
            stream["created"], view["raft_group"] = "2025-12-01T00:00:00Z", "S-R3F-other"
        if in_spell:
            view["leader"] = name if name == outsider and spell == "the outsider leads" else ""
            view["replicas"] = [
                {"name": peer, "current": False, "active": 60 * 10**9}
                for peer in simulation.urls
                if peer != name
            ]

    serve(simulation, change)
    watcher = simulation.watch()
    for _ in range(3):
        scrape = await watcher.poll()
    assert scrape.findings("replica_diverged", "stream", "server_name") == {("S", outsider)}

    for poll in range(6):
        in_spell = poll < 3
        scrape = await watcher.poll()
        assert watcher.report["status"] != "ok"
    assert scrape.findings("replica_diverged", "stream", "server_name") == {("S", outsider)}


async def test_a_follower_that_falls_behind_on_old_routes_is_lagging_and_not_moving(simulate):
    simulation = await simulate(one_stream())

    def apply_half_of_what_is_written(name, poll, stream, _):
        written, behind = 1_000_000 + 2000 * poll, 500_000 + 1000 * poll
        end = written - behind if name == "nats-2" else written
        stream["state"].update(
            first_seq=1, last_seq=end, messages=end, bytes=end, last_ts=f"2026-01-01T12:00:00.{end:09}Z"
        )
        for peer in stream["cluster"]["replicas"]:
            if name == "nats-0" and peer["name"] == "nats-2":
                peer.update(current=False, lag=behind)

    serve(simulation, apply_half_of_what_is_written)
    for name, edit in dict(simulation.edit).items():

        def with_old_routes(page, reply, edit=edit):
            edit(page, reply)
            for route in reply["routes"] if page == "routez" else ():
                route.update(start="2025-12-20T00:00:00Z", uptime="13d")

        simulation.edit[name] = with_old_routes
    result = await run_here("check", "--json", *simulation.urls.values())

    assert (result.code, result.json["moving"]) == (1, [])
    assert result.findings("replica_lag", "server_name") == {("nats-2",)}


@pytest.mark.parametrize("odd_one", ["nats-0", "nats-2"], ids=["the leader", "a follower"])
@pytest.mark.parametrize("time", ["first_ts", "last_ts"])
async def test_an_idle_copy_with_equal_figures_and_another_time_is_damaged(simulation, time, odd_one):
    serve(simulation, states(lambda name, _: {time: "2025-06-01T00:00:00Z"} if name == odd_one else {}))
    assert await verdicts(simulation) == ([odd_one], [odd_one])


@pytest.mark.parametrize(
    ("common", "own"),
    [
        ({}, {"first_ts": "0001-01-01T00:00:00Z"}),
        ({}, {"last_ts": "2026-01-01T13:00:00.123456789+01:00"}),
        ({"messages": 40}, {"last_ts": "2025-06-01T00:00:00Z"}),
        (
            {"messages": 0, "first_seq": 46},
            {"first_ts": "2025-06-01T00:00:00Z", "last_ts": "2025-06-01T00:00:00Z"},
        ),
    ],
    ids=["not looked up", "another time zone", "the last may be a hole", "empty"],
)
async def test_a_time_that_belongs_to_no_other_message_is_no_damage(simulation, common, own):
    serve(simulation, states(lambda name, _: common | (own if name == "nats-2" else {})))
    assert (await verdicts(simulation))[0] == []


@pytest.mark.parametrize(("clock_ahead", "polls_allowed"), [(100, 7), (0, 0), (-100, 0)])
async def test_messages_with_their_own_ttl_may_expire_as_early_as_a_clock_runs_ahead(
    simulation, clock_ahead, polls_allowed
):
    serve(simulation, states(lambda name, _: holding(1, 45, lost=9 * (name == "nats-2"))), allow_msg_ttl=True)
    change_state = simulation.edit["nats-2"]

    def also_the_clock(page, reply):
        change_state(page, reply)
        if "now" in reply:
            reply["now"] = (datetime.fromisoformat(reply["now"]) + timedelta(seconds=clock_ahead)).isoformat()

    simulation.edit["nats-2"] = also_the_clock
    watcher = simulation.watch()
    statuses = [(await watcher.poll()).status("replica_diverged") for _ in range(11)]

    assert statuses[:polls_allowed] == ["ok"] * polls_allowed
    assert statuses[polls_allowed + 2 * bool(polls_allowed) :].count("ok") == 0
    assert statuses[-1] == "warning"

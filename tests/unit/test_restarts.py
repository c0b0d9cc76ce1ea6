"""What an exporter with a state folder still knows after a restart, and what it must not claim to."""

import pytest

from bench.fleet import Fleet
from tests.support.copies import as_follower
from tests.support.restarts import Restartable, small_fleet
from tests.support.simulated import editing, refuse, with_backlog

HOUR, DAY = 3600, 86400


@pytest.fixture
async def simulation(simulate):
    return await simulate(small_fleet())


@pytest.fixture
async def exporter(simulation, tmp_path):
    return await Restartable.on(simulation, tmp_path)


def remove(fleet, name):
    fleet.servers[name].dead = True
    fleet.meta.members.remove(name)


async def a_server_dies(exporter):
    exporter.simulation.fleet.servers["nats-2"].dead = True
    await exporter.poll(4)


async def a_server_is_removed(exporter):
    await a_server_dies(exporter)
    remove(exporter.simulation.fleet, "nats-2")
    await exporter.poll(4)


async def elections_storm(exporter):
    for number in range(6):
        exporter.simulation.fleet.accounts["APP"]["S"].elect(f"nats-{number % 2}", terms=20)
        await exporter.poll()


async def one_server_leads_the_load(exporter):
    for number in range(6):
        exporter.simulation.fleet.add_stream(f"HOT{number}", [0, 1, 3]).rate = 1000
    await exporter.poll(70)


async def a_backlog_stays(exporter):
    exporter.simulation.edit["nats-1"] = with_backlog(committed=10**6)
    await exporter.poll(4)


async def a_move_sticks(exporter):
    exporter.simulation.fleet.add_stream("MOVING", [0, 1, 2, 3], size=45_000).replicas = 3
    await exporter.poll(43)


async def a_mirror_stands_still(exporter):
    as_follower(exporter.simulation, "mirror", 8)
    await exporter.poll(8)


async def an_end_falls(exporter):
    exporter.simulation.fleet.accounts["APP"]["SINGLE"].bytes = 0
    await exporter.poll()


INCIDENTS = [
    (a_server_dies, "stream_unavailable"),
    (a_server_is_removed, "meta_size_decreased"),
    (a_server_is_removed, "sequence_regressed"),
    (elections_storm, "frequent_elections"),
    (one_server_leads_the_load, "load_imbalance"),
    (a_backlog_stays, "raft_backlog"),
    (a_move_sticks, "move_stuck"),
    (a_mirror_stands_still, "mirror_stalled"),
    (an_end_falls, "sequence_regressed"),
]


def verdicts(scrape):
    return {name: scrape.select(name) for name in ("finding", "check_status", "check_conclusive")}


@pytest.mark.parametrize(("incident", "check"), INCIDENTS)
async def test_restarts_change_no_finding_and_repeat_no_event(exporter, incident, check):
    await incident(exporter)
    before, events = verdicts(exporter.scrape), await exporter.events("")
    assert exporter.scrape.status(check) in ("warning", "critical")

    for _ in range(2):
        await exporter.restart()
        assert verdicts(exporter.scrape) == before
    assert verdicts(await exporter.poll()) == before

    now = await exporter.events("")
    assert now[: len(events)] == events
    assert {event["type"] for event in now[len(events) :]} == {"gap", "exporter"}


async def test_what_is_remembered_says_of_what_time_it_speaks_and_yields_to_its_server(exporter, simulation):
    seen = exporter.report["taken_at"]
    await a_server_dies(exporter)
    findings = exporter.check("stream_unavailable")["findings"]
    await exporter.restart(away=HOUR)

    assert exporter.check("stream_unavailable")["findings"] == findings
    assert [finding["message"] for finding in findings] == [
        f"Stream APP/SINGLE is unavailable: its only copy is on nats-2, which is down. "
        f"It was last seen at {seen}, ending at sequence 7.",
        f"Consumer APP/S/alone is unavailable: its only copy is on nats-2, which is down. "
        f"It was last seen at {seen}, having delivered up to sequence 45.",
    ]
    stream, server = await exporter.json("/api/streams/SINGLE"), await exporter.json("/api/servers/nats-2")
    assert (stream["state"], stream["last_seen"], stream["replicas"][0]["messages"]) == (
        "unavailable",
        seen,
        None,
    )
    assert (server["zone"], server["last_seen"]) == ("c", seen)
    assert seen in (await exporter.get("/streams"))[1]
    (consumer,) = (await exporter.json("/api/streams/S"))["consumers"]
    assert (consumer["state"], consumer["last_seen"], consumer["delivered"]) == ("unavailable", seen, None)
    assert (await exporter.json("/api/accounts/APP"))["consumers"] == 1

    simulation.fleet.servers["nats-2"].dead = False
    assert (await exporter.poll()).status("stream_unavailable") == "ok"
    assert (await exporter.json("/api/streams/SINGLE"))["last_seen"] is None


async def test_while_no_server_answers_nothing_remembered_reads_as_healthy(exporter, simulation):
    simulation.misbehave = dict.fromkeys(simulation.urls, refuse)
    await exporter.restart()

    assert set(exporter.scrape.statuses.values()) == {"unknown"}
    assert exporter.scrape.by_server("server_up") == dict.fromkeys(simulation.urls, 0)
    assert {row["state"] for row in (await exporter.json("/api/streams"))["streams"]} == {"unknown"}


async def test_a_server_that_died_meanwhile_may_hold_streams_that_were_never_seen(exporter, simulation):
    seen = exporter.report["taken_at"]
    await exporter.stop()
    simulation.fleet.add_stream("NEW", [4], size=1000)
    simulation.fleet.servers["nats-4"].dead = True
    for _ in range(2):
        await exporter.restart(away=HOUR)
        assert exporter.scrape.status("stream_unavailable") == "unknown"
        assert f"on nats-4 are known only as of {seen}" in exporter.check("stream_unavailable")["unknown"][0]

    (stop,) = await exporter.events("server_stop")
    assert stop["message"] == "nats-4 stopped at some time after this, while the exporter was away."
    simulation.fleet.servers["nats-4"].dead = False
    assert (await exporter.poll()).status("stream_unavailable") == "ok"


async def test_the_changes_of_a_long_absence_are_told(exporter, simulation):
    fleet, seen = simulation.fleet, exporter.report["taken_at"]
    await exporter.stop()
    remove(fleet, "nats-2")
    fleet.accounts["APP"]["S"].members = ["nats-0", "nats-1", "nats-3"]
    simulation.tick(DAY)
    simulation.restart("nats-1")
    await exporter.restart(away=DAY)

    assert exporter.scrape.status("meta_size_decreased") == "critical"
    assert f"APP/SINGLE was last seen at {seen} on nats-2" in exporter.messages("sequence_regressed")
    assert [(each["server"], each["change"]) for each in await exporter.events("membership")] == [
        ("nats-2", "left")
    ]
    assert [(each["from"], each["to"]) for each in await exporter.events("move")] == [
        (["nats-2"], ["nats-3"])
    ]
    assert [each["server"] for each in await exporter.events("server_stop")] == ["nats-1"]
    simulation.tick(HOUR)
    scrape = await exporter.poll()
    assert (scrape.status("meta_size_decreased"), scrape.status("sequence_regressed")) == ("ok", "ok")


@pytest.mark.parametrize("is_made_again", [False, True])
async def test_a_deleted_stream_takes_its_consumer_on_a_dead_server_along(
    exporter, simulation, is_made_again
):
    await a_server_dies(exporter)
    await exporter.stop()
    del simulation.fleet.accounts["APP"]["S"]
    if is_made_again:
        simulation.fleet.add_stream("S", [0, 1, 3])
    await exporter.start()
    for _ in range(5):
        assert exporter.scrape.findings("stream_unavailable", "stream") == {"SINGLE"}
        await exporter.poll()


async def test_the_time_away_is_not_counted_as_quiet(exporter):
    await exporter.poll(2)
    await elections_storm(exporter)
    elections = exporter.scrape.value("elections_total", kind="stream")
    await exporter.restart(away=300)

    # It watched eight intervals, and the restart's own poll came one interval after its start.
    assert exporter.scrape.value("election_rate", kind="stream") == pytest.approx(elections / (9 * 15))
    assert exporter.report["elections"]["per_minute"][-5:] == [None, None, None, None, 0]


async def test_a_quiet_cluster_stays_quiet_through_restarts_of_any_length(exporter, simulation):
    simulation.fleet.accounts["APP"]["S"].rate = 50
    before = (await exporter.poll(3)).statuses
    for away in (0, 600, DAY, 13 * DAY, 15 * DAY):
        await exporter.restart(away)
        assert exporter.scrape.statuses == before
        assert (await exporter.poll(5)).statuses == before


async def test_a_clock_that_was_set_back_keeps_the_findings(exporter, simulation):
    await an_end_falls(exporter)
    await exporter.stop()
    simulation.clock.seconds -= 900
    await exporter.start()
    assert exporter.scrape.status("sequence_regressed") == "warning"
    assert [gap["seconds"] for gap in await exporter.events("gap")] == [0]


async def test_memory_and_events_older_than_their_age_are_forgotten(exporter):
    await a_server_dies(exporter)
    await exporter.restart(away=14 * DAY + 60)
    assert exporter.scrape.status("stream_unavailable") == "unknown"
    gap, *others = await exporter.events("")
    assert (gap["type"], others[-1]["time"] > "2026-01-16") == ("gap", True)
    assert await exporter.events("server_stop") == []


async def test_the_log_of_a_new_process_names_the_findings_again(exporter, capsys):
    await a_server_dies(exporter)
    capsys.readouterr()
    await exporter.restart()
    assert capsys.readouterr().err.count("Stream APP/SINGLE is unavailable") == 1


async def test_a_server_whose_target_was_taken_out_is_no_longer_expected_to_answer(exporter, simulation):
    await exporter.restart(targets=list(simulation.urls.values())[:4])
    assert "No target covers nats-4" in exporter.messages("server_unreachable")


@pytest.mark.parametrize("at_same_targets", [False, True])
async def test_another_systems_state_is_set_aside_and_not_mixed_in(exporter, simulate, at_same_targets):
    await a_server_dies(exporter)
    await exporter.stop()
    other = Fleet.of(3)
    other.add_stream("S", [0, 1, 2])
    for server in other.servers.values():
        server.starts = 7
    if at_same_targets:
        # As with a port-forward to another installation of one chart.
        other.seconds = exporter.simulation.fleet.seconds
        exporter.simulation.fleet = other
        await exporter.start(targets=list(exporter.simulation.urls.values())[:3])
    else:
        await exporter.start(targets=list((await simulate(other)).urls.values()))

    assert set((await exporter.poll(2)).statuses.values()) == {"ok"}
    events = await exporter.events("")
    assert not [event for event in events if event["type"] in ("gap", "server_stop", "membership", "finding")]
    assert "another NATS system" in str(events)
    assert b"APP/SINGLE is unavailable" in exporter.set_aside("other-system")[0].read_bytes()


async def test_a_mistyped_target_costs_no_memory(exporter):
    await a_server_dies(exporter)
    findings = exporter.check("stream_unavailable")["findings"]
    await exporter.restart(targets=["127.0.0.1:1"])
    await exporter.poll(5)
    await exporter.restart()
    assert exporter.check("stream_unavailable")["findings"] == findings


@pytest.mark.parametrize("loss", ["every process", "every process and stream"])
async def test_it_is_the_same_system_after_the_loss_of(exporter, simulation, loss):
    await exporter.stop()
    simulation.tick(60)
    for name in simulation.urls:
        simulation.restart(name)
    targets = list(simulation.urls.values())
    if loss == "every process":
        targets = [target.removeprefix("http://") for target in targets]
    else:
        simulation.fleet.accounts["APP"].clear()
    await exporter.start(targets=targets)

    assert exporter.set_aside("other-system") == []
    assert len(await exporter.events("server_stop")) == 5


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ({"exclude_streams": "S*"}, {}, "unknown"),
        ({"include_accounts": "B*"}, {"include_accounts": "B*,APP"}, "unknown"),
        ({"include_streams": "KEPT"}, {}, "unknown"),
        ({}, {"exclude_streams": "S*"}, "ok"),
        ({"include_streams": "KEPT,S*"}, {"include_streams": "KEPT"}, "ok"),
    ],
)
async def test_wider_filters_may_admit_streams_of_a_dead_server(simulation, tmp_path, before, after, status):
    exporter = await Restartable.on(simulation, tmp_path, filters=before)
    await a_server_dies(exporter)
    for _ in range(2):
        await exporter.restart(filters=after)
        assert exporter.scrape.status("stream_unavailable") == status


async def test_a_loss_keeps_its_earliest_time_through_a_run_that_could_not_judge_it(exporter, simulation):
    seen, stream = exporter.report["taken_at"], simulation.fleet.accounts["APP"]["S"]
    await exporter.stop()
    stream.leader, stream.bytes = None, 0
    await exporter.restart(away=HOUR)
    stream.leader = "nats-0"
    await exporter.restart(away=HOUR)
    await exporter.poll()
    assert f"from sequence 45 to 0 on nats-0, at some time after {seen}" in exporter.messages(
        "sequence_regressed"
    )


async def test_servers_that_the_new_targets_leave_out_have_not_stopped(exporter, simulation):
    await exporter.restart(targets=[simulation.urls["nats-1"].removeprefix("http://")])
    assert await exporter.events("server_stop") == []
    assert {row["state"] for row in exporter.report["servers"]} == {"ready", "uncovered"}


@pytest.mark.parametrize(("keeps_its_target", "servers"), [(True, 6), (False, 5)])
async def test_a_silent_domain_goes_with_its_target(
    simulation, simulate, tmp_path, keeps_its_target, servers
):
    leaf = await simulate(Fleet.of(1))
    leaf.fleet.servers["nats-0"].starts = 9
    leaf.edit["nats-0"] = editing("jsz", lambda reply: reply["config"].update(domain="leaf"))
    hub = [url.removeprefix("http://") for url in simulation.urls.values()]
    exporter = await Restartable.on(
        simulation, tmp_path, targets=[*simulation.urls.values(), *leaf.urls.values()]
    )
    leaf.fleet.servers["nats-0"].dead = True
    await exporter.restart(targets=[*hub, *leaf.urls.values()] if keeps_its_target else hub)
    assert len(exporter.report["servers"]) == servers

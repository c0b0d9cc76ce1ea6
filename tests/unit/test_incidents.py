"""Tenants, maintenance, and when a finding may be taken to have ended."""

from collections import Counter

import pytest

from bench.fleet import Fleet
from tests.support.exporter import run_here
from tests.support.programs import ROOT

SAMPLE = ROOT / "tests" / "samples" / "snapshot-1.json"


def listed_by_account(scrape):
    return Counter(labels["account"] for labels, _ in scrape.select("finding", check="stream_unavailable"))


async def lose_nats_2(simulate, streams):
    """A watcher that has seen these many R1 streams of each account on it."""
    fleet = Fleet.of(3)
    for account, count in streams.items():
        for number in range(count):
            fleet.add_stream(f"S{number}", [2], account=account, size=count)
    simulation = await simulate(fleet)
    watcher = simulation.watch()
    await watcher.poll()
    fleet.servers["nats-2"].dead = True
    return simulation, watcher


async def test_one_accounts_findings_do_not_hide_anothers(simulate):
    _, watcher = await lose_nats_2(simulate, {"BIG": 26, "OTHER": 30, "SMALL": 1})
    scrape = await watcher.poll()

    listed = listed_by_account(scrape)
    assert (listed["SMALL"], sorted(listed.values())) == (1, [1, 9, 10])
    assert scrape.by("account", "account_findings", check="stream_unavailable", severity="critical") == {
        "BIG": 26,
        "OTHER": 30,
        "SMALL": 1,
    }
    assert (await watcher.poll()).findings("stream_unavailable", "account", "stream") == scrape.findings(
        "stream_unavailable", "account", "stream"
    )


async def test_more_accounts_than_places_are_all_counted(simulate):
    _, watcher = await lose_nats_2(simulate, {f"A{number}": 2 for number in range(30)})
    scrape = await watcher.poll()
    assert list(listed_by_account(scrape).values()) == [1] * 20
    assert len(scrape.select("account_findings", check="stream_unavailable")) == 30


async def test_a_finding_with_one_server_at_fault_carries_it(simulate):
    simulation, watcher = await lose_nats_2(simulate, {"APP": 1})
    simulation.fleet.add_stream("THREE", [0, 1, 2]).add_consumer("c")
    simulation.fleet.add_stream("PAIR", [0, 2]).leader = None
    scrape = await watcher.poll()

    assert {
        check: scrape.findings(check, "server_name")
        for check in ("stream_unavailable", "group_degraded", "group_leaderless")
    } == {
        "stream_unavailable": {"nats-2"},
        "group_degraded": {"nats-2"},
        "group_leaderless": {"nats-2"},
    }


async def test_a_new_exporter_says_that_it_cannot_tell_whether_a_lost_stream_is_back(simulate):
    simulation, watcher = await lose_nats_2(simulate, {"APP": 1})
    simulation.fleet.add_stream("THREE", [0, 1, 2])
    assert (await watcher.poll()).value("check_conclusive", check="stream_unavailable") == 1

    restarted = simulation.watch()
    scrape = await restarted.poll()
    conclusive = {
        labels.get("server_name"): value
        for labels, value in scrape.select("check_conclusive", check="stream_unavailable")
    }
    assert conclusive == {None: 0, "nats-0": 1, "nats-1": 1}
    assert scrape.findings("meta_peer_lost", "server_name", "nats_cluster") == {("nats-2", "sim")}

    simulation.fleet.servers["nats-2"].dead = False
    assert (await restarted.poll()).value("check_conclusive", check="stream_unavailable") == 1


@pytest.mark.parametrize(
    ("check", "window"),
    [("frequent_elections", 900), ("sequence_regressed", 3600), ("meta_size_decreased", 3600)],
)
async def test_a_check_that_looks_back_is_conclusive_only_after_that_long(simulate, check, window):
    simulation = await simulate(Fleet.of(3))
    watcher = simulation.watch()
    scrape = await watcher.poll()
    assert (scrape.status(check), scrape.value("check_conclusive", check=check)) == ("ok", 0)
    simulation.tick(window)
    assert (await watcher.poll()).value("check_conclusive", check=check) == 1


async def test_a_retired_domain_is_forgotten_after_a_day_unless_nothing_answers(simulate):
    hub, leaf = await simulate(Fleet.of(3)), await simulate(Fleet.of(1))
    leaf.fleet.servers["nats-0"].starts = 7
    leaf.edit["nats-0"] = lambda page, reply: page == "jsz" and reply["config"].update(domain="edge")
    hub.urls["leaf"] = leaf.urls["nats-0"]
    watcher = hub.watch()

    async def domains_after(seconds):
        hub.tick(seconds)
        return {labels.get("domain", "") for labels, _ in (await watcher.poll()).select("server_up")}

    assert await domains_after(0) == {"", "edge"}
    for server in (*hub.fleet.servers.values(), *leaf.fleet.servers.values()):
        server.dead = True
    assert await domains_after(2 * 86400) == {"", "edge"}
    for server in hub.fleet.servers.values():
        server.dead = False
    assert await domains_after(0) == {"", "edge"}
    assert await domains_after(86000) == {"", "edge"}
    assert await domains_after(400) == {""}


async def test_a_server_in_maintenance_is_left_out_of_balance_even_while_it_is_down(simulate):
    fleet = Fleet.of(5)
    for number in range(24):
        on = [(number + step) % 4 for step in range(3)]
        fleet.add_stream(f"S{number}", on)
    simulation = await simulate(fleet)
    assert (await simulation.watch().poll()).findings("replica_imbalance", "server_name") == {"nats-4"}

    watcher = simulation.watch(maintenance="nats-4, nats-9")
    scrape = await watcher.poll()
    assert set(scrape.statuses.values()) == {"ok"}
    assert scrape.by_server("server_maintenance") == {"nats-4": 1}
    assert set(scrape.by_server("server_replica_skew_ratio", kind="stream").items()) == {
        (f"nats-{n}", 1) for n in range(4)
    }
    assert "No server is named nats-9" in watcher.report["notices"][0]

    fleet.add_stream("ALONE", [4])
    await watcher.poll()
    fleet.servers["nats-4"].dead = True
    scrape = await watcher.poll()
    assert (scrape.status("replica_imbalance"), scrape.status("leader_imbalance")) == ("ok", "ok")
    assert scrape.status("stream_unavailable") == "critical"


async def test_a_server_in_maintenance_is_never_a_target(simulate):
    fleet = Fleet.of(5)
    for number in range(20):
        fleet.add_stream(f"S{number}", [0, 1, 2], size=number)
    urls = (await simulate(fleet)).urls.values()

    async def targets(*arguments, **env):
        plan = (await run_here("plan", "--json", *arguments, *urls, env=env)).json
        return [{move["to"] for move in plan[kind]} for kind in ("moves", "meta_moves", "stream_moves")]

    # Without tags, nothing could keep the server from picking it.
    assert (await targets(NATS_BALANCE_MAINTENANCE="nats-3"))[2] == set()
    for name, server in fleet.servers.items():
        server.tags = [name]
    assert await targets("--drain", "nats-0") == [{"nats-1", "nats-2"}, {"nats-1"}, {"nats-3", "nats-4"}]
    assert await targets("--drain", "nats-0", NATS_BALANCE_MAINTENANCE="nats-1,nats-3") == [
        {"nats-2"},
        {"nats-2"},
        {"nats-4"},
    ]
    assert (await targets("--drain", "nats-0", NATS_BALANCE_MAINTENANCE="nats-0"))[0] == {"nats-1", "nats-2"}


async def test_the_elections_of_a_server_in_maintenance_are_counted_and_expected(simulate):
    fleet = Fleet.of(3)
    streams = [fleet.add_stream(f"S{number}", [0, 1, 2]) for number in range(6)]
    watcher = (await simulate(fleet)).watch(maintenance="nats-0")
    await watcher.poll()

    for stream in streams:
        stream.elect("nats-1")
    scrape = await watcher.poll()
    assert (scrape.elections["stream"], scrape.status("frequent_elections")) == (6, "ok")
    for stream in streams:
        stream.elect("nats-2")
    assert (await watcher.poll()).status("frequent_elections") == "warning"


@pytest.fixture
async def lopsided(simulate):
    fleet = Fleet.of(3)
    for number in range(6):
        fleet.add_stream(f"S{number}", [0, 1, 2], account="PAY")
    fleet.accounts["EMPTY"] = {}
    return await simulate(fleet)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 3),
        (["--account", "pay=nats://x"], 3),
        (["--account", "EMPTY=nats://x"], 0),
        (["--account", "EMPTY=nats://x", "--strict"], 1),
    ],
)
async def test_apply_that_can_move_nothing_does_not_just_succeed(lopsided, arguments, code):
    result = await run_here("apply", "--yes", *arguments, *lopsided.urls.values())
    assert (result.code, "Skipping 4 step-downs in account PAY" in result.out) == (code, True)


@pytest.mark.parametrize("command", ["check", "plan", "apply"])
async def test_an_account_filter_that_matches_nothing_exits_3_with_the_nearest_name(lopsided, command):
    result = await run_here(
        command, *lopsided.urls.values(), env={"NATS_BALANCE_FILTERS_INCLUDE_ACCOUNTS": "pay"}
    )
    assert (result.code, result.out, "the nearest is PAY" in result.err) == (3, "", True)


@pytest.mark.parametrize(
    ("filters", "notice"),
    [
        ({"include_accounts": "pay"}, "the nearest is PAY"),
        ({"include_accounts": "PAY, empty"}, "the nearest is EMPTY"),
        ({"include_accounts": "EMPTY"}, "No stream passes the filters"),
        ({"include_streams": "s1"}, "No stream passes the filters"),
    ],
)
async def test_in_serve_a_filter_that_lets_nothing_through_is_a_notice(lopsided, filters, notice):
    watcher = lopsided.watch(filters=filters)
    await watcher.poll()
    assert notice in " ".join(watcher.report["notices"])


async def test_an_account_without_streams_is_a_notice_for_a_command_too(lopsided):
    result = await run_here(
        "check", *lopsided.urls.values(), env={"NATS_BALANCE_FILTERS_INCLUDE_ACCOUNTS": "EMPTY"}
    )
    assert (result.code, "Notice: No stream passes the filters" in result.out) == (0, True)


async def test_filters_give_the_same_from_a_snapshot_as_live(lopsided, tmp_path):
    lopsided.fleet.add_stream("OTHER", [0, 1, 2], account="SHOP").add_consumer("c")
    urls, file = lopsided.urls.values(), tmp_path / "saved.json"
    await run_here("snapshot", "-o", file, *urls)

    for filters in ({"INCLUDE_ACCOUNTS": "SHOP"}, {"EXCLUDE_STREAMS": "S1,S2"}, {"INCLUDE_ACCOUNTS": "shop"}):
        env = {f"NATS_BALANCE_FILTERS_{key}": value for key, value in filters.items()}
        for command in ("check", "plan"):
            saved = await run_here(command, "--from", file, env=env)
            assert saved == await run_here(command, *urls, env=env)
            assert saved != await run_here(command, "--from", file)


async def test_filters_apply_to_the_first_format_too():
    env = {"NATS_BALANCE_FILTERS_INCLUDE_ACCOUNTS": "BANK"}
    plan = (await run_here("plan", "--json", "--drain", "nats-4", "--from", SAMPLE, env=env)).json
    assert {move["account"] for move in plan["moves"]} == {"BANK"}

"""Which findings are folded under which, and in what order the rest comes."""

import json
import re
import shlex

import pytest
from msgspec.structs import replace

from bench.fleet import Fleet, reference_fleet
from nats_balance.checks.model import Finding
from nats_balance.report.model import CheckReport
from nats_balance.report.root_causes import unfolded
from tests.support.exporter import run_here, run_in_process
from tests.support.pages import Site
from tests.support.simulated import refuse


def three_zones():
    fleet = Fleet.of(5, zones="aabbc")
    for number in range(4):
        fleet.add_stream(f"S{number}", [0, 2, 4]).add_consumer("c")
    return fleet


def folded(report):
    return {own["check"]: {effect["check"] for effect in own["effects"]} for own in report["causes"]}


@pytest.mark.slow
async def test_one_dead_server_of_the_reference_fleet_takes_30_lines_and_the_json_keeps_everything(simulate):
    fleet = reference_fleet()
    fleet.add_stream("ALONE", [4])
    for stream in fleet.streams():
        for group in (stream, *stream.consumers.values()):
            group.leader = min(group.members)
    fleet.servers["nats-0"].limit = int(
        sum(own.bytes for own in fleet.streams() if "nats-0" in own.members) / 0.92
    )
    site = await Site.of(await simulate(fleet))
    fleet.servers["nats-4"].dead = True
    await site.poll(2)
    held = [own for own in fleet.streams() if "nats-4" in own.members and len(own.members) > 1]

    for source in (["--exporter", site.url], site.simulation.urls.values()):
        out = (await run_here("check", *source)).out
        assert len(out.splitlines()) <= 30, out
        assert ": nats-4 is down" in out.splitlines()[-1]
        consumers = sum(len(own.consumers) for own in held)
        assert re.search(rf"replica: {len(held):,} streams \(.*\) and {consumers:,} consumers\.", out)
        assert "Also storage_pressure (warning): nats-0 uses" in out
    degraded = await site.json("/api/findings/group_degraded")
    assert degraded["total"] == len(held) + sum(bool(own.consumers) for own in held)


async def test_what_a_dead_server_does_not_explain_keeps_its_own_place(simulate):
    fleet = three_zones()
    fleet.add_stream("CROWDED", [0, 1, 4])
    fleet.add_stream("SLOW", [0, 2, 3]).lag["nats-3"] = 5000
    site = await Site.of(await simulate(fleet))
    fleet.servers["nats-4"].dead = True
    await site.poll(3)

    report = await site.json("/api/report")

    assert folded(report) == {
        "server_unreachable": {"meta_peer_lost", "group_degraded", "zone_fragile"},
        "replica_lag": {"group_degraded"},
        "zone_fragile": set(),
    }
    assert {own["stream"] for own in report["causes"][2]["findings"]} == {"CROWDED", "SLOW"}
    shown = sum(len(own["findings"]) + own["findings_omitted"] for own in report["causes"])
    counted = sum(effect["findings"] for own in report["causes"] for effect in own["effects"])
    assert shown + counted == sum(len(check["findings"]) for check in report["checks"])


async def test_a_server_that_only_the_exporter_misses_explains_nothing(simulate):
    fleet = three_zones()
    site = await Site.of(await simulate(fleet))
    fleet.accounts["APP"]["S0"].lag["nats-4"] = 5000
    site.simulation.misbehave["nats-4"] = refuse
    await site.poll(3)

    report = await site.json("/api/report")

    assert "is down" not in report["headline"]
    assert (folded(report)["server_unreachable"], "group_degraded" in folded(report)) == (set(), True)


async def test_with_the_check_of_the_cause_switched_off_its_effects_are_shown(simulate):
    fleet = three_zones()
    fleet.servers["nats-4"].dead = True
    site = await Site.of(await simulate(fleet), checks={"server_unreachable": {"enabled": "no"}})

    assert list(folded(await site.json("/api/report"))) == ["meta_peer_lost", "group_degraded"]


async def test_a_servers_own_page_gives_only_the_fix_of_the_cause(simulate):
    fleet = three_zones()
    site = await Site.of(await simulate(fleet))
    fleet.servers["nats-4"].dead = True
    await site.poll(3)

    _, page = await site.get("/servers/nats-4")
    text = (await run_here("server", "nats-4", "--exporter", site.url)).out

    for shown in (page, text):
        assert (shown.count("Fix:"), "has lost its replica on" in shown) == (1, True)
        assert shown.index("is down:") < shown.index("Fix:") < shown.index("has lost its replica on")


def test_what_is_broken_comes_first_and_what_has_stopped_comes_after_the_risks():
    finding = Finding(severity="warning", message="", remedy="")
    ages = {
        "leader_imbalance": None,
        "server_stalled": 600,
        "storage_pressure": None,
        "frequent_elections": 30,
        "sequence_regressed": 10,
        "replica_lag": None,
    }
    checks = [
        CheckReport(id, "", "warning", [replace(finding, seconds_ago=age)], 0, []) for id, age in ages.items()
    ]

    assert [cause.check for cause in unfolded(checks)] == [
        "replica_lag",
        "sequence_regressed",
        "frequent_elections",
        "storage_pressure",
        "server_stalled",
        "leader_imbalance",
    ]


@pytest.mark.parametrize("through", ["targets", "exporter", "snapshot"])
async def test_a_fix_is_a_command_that_reaches_the_same_servers(simulate, tmp_path, through):
    fleet = Fleet.of(3)
    for number in range(12):
        fleet.add_stream(f"S{number}", [0, 1, 2])
    site = await Site.of(await simulate(fleet))
    urls, file = list(site.simulation.urls.values()), tmp_path / "it's saved.json"
    await run_here("snapshot", *urls, "-o", file)
    source = {"targets": urls, "exporter": ["--exporter", site.url], "snapshot": ["--from", file]}[through]

    out = (await run_here("check", *source)).out

    planned = await run_here(*shlex.split(re.search("`nats-balance (plan[^`]*)`", out)[1]), "--json")
    assert len(planned.json["moves"]) == 8
    assert out.startswith("The exporter polled ") == (through == "exporter")


async def test_a_fix_never_repeats_a_password(simulate):
    fleet = Fleet.of(3)
    for number in range(12):
        fleet.add_stream(f"S{number}", [0, 1, 2])
    urls = [url.replace("//", "//me:hunter2@") for url in (await simulate(fleet)).urls.values()]

    result = await run_here("check", *urls, "--account", "OTHER=nats://me:hunter2@127.0.0.1:1")

    assert ("nats-balance apply " in result.out, "hunter2" in result.out + result.err) == (True, False)


async def test_an_older_exporters_report_is_shown_unfolded(simulate):
    fleet = three_zones()
    fleet.servers["nats-4"].dead = True
    site = await Site.of(await simulate(fleet))
    older = {key: value for key, value in (await site.json("/api/report")).items() if key != "causes"}
    object.__setattr__(site.loop.publication, "report_json", json.dumps(older).encode())

    result = await run_here("check", "--exporter", site.url)

    assert (result.code, result.out.count("has lost its replica on nats-4")) == (1, 8)


@pytest.mark.parametrize(
    "name",
    [
        "meta_no_leader",
        "NatsMetaNoLeader",
        "meta_no_leader.md",
        "http://localhost:7778/runbooks/meta_no_leader",
    ],
)
def test_a_runbook_is_found_by_whatever_an_alert_gives(name):
    result = run_in_process("runbook", name)
    assert (result.code, result.out.splitlines()[0]) == (0, "# The meta group has no leader")


def test_a_runbooks_links_are_commands_and_a_typo_gets_a_suggestion():
    assert (
        "(`nats-balance runbook guide_replace_server`)" in run_in_process("runbook", "server_unreachable").out
    )
    mistyped = run_in_process("runbook", "meta_no_laeder")
    assert (mistyped.code, "did you mean meta_no_leader" in mistyped.err) == (3, True)
    assert "guide_rolling_restart" in run_in_process("runbook").out

"""`check` as a gate, and how it words several findings."""

import re

import pytest

from bench.fleet import Fleet
from tests.support.estate import Estate
from tests.support.exporter import run_here
from tests.support.fake_system import FakeSystem
from tests.support.pages import status_page


@pytest.fixture
async def lopsided(simulate):
    fleet = Fleet.of(5)
    for number in range(30):
        fleet.add_stream(f"S{number}", [0, 1 + number % 4, 1 + (number + 1) % 4])
    return await simulate(fleet)


async def code(simulation, *flags):
    return (await run_here("check", *flags, *simulation.urls.values())).code


async def test_warnings_pass_a_gate_for_critical_findings_and_doubts_do_not(lopsided):
    assert await code(lopsided) == await code(lopsided, "--fail-on", "warning") == 1
    assert await code(lopsided, "--fail-on", "critical") == 0
    del lopsided.urls["nats-4"]
    assert await code(lopsided) == 1
    assert await code(lopsided, "--fail-on", "critical") == 3


async def test_a_critical_finding_fails_either_gate(lopsided):
    next(iter(lopsided.fleet.streams())).leader = None
    assert await code(lopsided, "--fail-on", "critical") == await code(lopsided) == 2
    assert await code(lopsided, "--only", "leader_imbalance") == 1


@pytest.mark.parametrize("between", [[","], [], ["--only"]])
async def test_only_narrows_the_verdict_the_headline_and_the_json(lopsided, between):
    names = ["meta_no_leader", *between, "group_degraded"]
    flags = ["--only", *(["".join(names)] if between == [","] else names)]
    result = await run_here("check", "--json", *flags, *lopsided.urls.values())
    assert (result.code, result.json["status"], result.json["headline"]) == (0, "ok", None)
    assert [check["id"] for check in result.json["checks"]] == ["meta_no_leader", "group_degraded"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("frequent_elections", "needs --exporter"),
        ("zone_fragile", "does not apply"),
        ("group_degrade", "did you mean group_degraded"),
        ("", "there is no check"),
    ],
)
async def test_a_gate_on_a_check_that_is_not_judged_does_not_pass(lopsided, name, cause):
    result = await run_here("check", "--only", name, *lopsided.urls.values())
    assert (result.code, cause in result.out + result.err) == (3, True)


async def test_what_findings_share_is_said_once_above_one_fix(lopsided):
    out = (await run_here("check", "--only", "leader_imbalance", *lopsided.urls.values())).out
    lines = out.partition("WARNING leader_imbalance\n")[2].partition("\n\n")[0].splitlines()
    assert lines[:-1] == [
        "  nats-0 leads 30 streams, 5.00x its fair share of 6.0.",
        *(f"  nats-{number} leads 0 streams, 0.00x its fair share of 6.0." for number in range(1, 5)),
        "  Evening out the 30 streams takes 24 step-downs.",
    ]
    assert lines[-1].startswith("  Fix: ")


@pytest.mark.parametrize(
    ("dead", "headline"),
    [([], "uses 92"), ([4], "nats-4 is down"), ([2, 3, 4], "The meta group has lost its quorum")],
)
async def test_the_headline_is_the_cause_that_matters_most(simulate, dead, headline):
    fleet = Fleet.of(5)
    fleet.add_stream("S", [0, 1, 4], size=92).lag["nats-4"] = 5000 if dead else 0
    fleet.servers["nats-0"].limit = 100
    for number in dead:
        fleet.servers[f"nats-{number}"].dead = True
    if len(dead) > 2:
        fleet.meta.leader = None
    simulation = await simulate(fleet)

    result = await run_here("check", *simulation.urls.values())
    page = status_page(await simulation.watch().monitor.poll())

    assert headline in result.out.splitlines()[-1]
    assert headline in re.sub("<.*?>", "", page.partition('class="lead"')[2].partition("</p>")[0])
    assert "operations behind" not in result.out


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("group_degradd", "did you mean group_degraded?"),
        ("group_degraded,leaders", "there is no check 'leaders'"),
    ],
)
async def test_a_mistyped_check_after_a_space_is_not_taken_for_a_target(lopsided, word, cause):
    lopsided.fleet.servers["nats-2"].dead = True
    result = await run_here("check", *lopsided.urls.values(), "--only", "meta_no_leader", word)
    assert (result.code, cause in result.err) == (3, True), result


@pytest.mark.parametrize(("word", "code"), [("degraded", 3), ("nats-9", 0), ("degraded:8222", 0)])
def test_a_bare_word_at_which_nothing_answers_does_not_pass_a_gate(word, code):
    system = FakeSystem(Estate.of(3))
    system.connector.unreachable = {word}
    result = system.ask("check", "--only", "meta_no_leader", word)
    assert (result.code, "is no check" in result.err) == (code, code == 3), result

"""Election counting over simulated time."""

from datetime import UTC, datetime

import pytest
from aiohttp import web

from bench.fleet import Fleet
from nats_balance.analysis.facts import analyse
from nats_balance.collect.terms import AccountRotation
from nats_balance.config.checks import Checks
from nats_balance.history.elections import ElectionFinder
from nats_balance.history.lifecycle import Lifecycle
from nats_balance.model.evidence import Advisory, Evidence, Term


@pytest.fixture
async def setting(simulate):
    fleet = Fleet.of(3)
    stream = fleet.add_stream("S", [0, 1, 2])
    return await simulate(fleet), stream


def with_term(**fields):
    def edit(page, reply):
        for node in reply.get("APP", {}).values() if page == "raftz" else ():
            node |= fields

    return edit


async def counted(watcher):
    return (await watcher.poll()).elections["stream"]


async def test_a_member_cut_off_for_45_s_returns_7_terms_higher(setting):
    simulation, stream = setting
    watcher = simulation.watch()
    await watcher.poll()
    for term in (3, 5, 7):
        simulation.edit["nats-2"] = with_term(state="CANDIDATE", leader="", term=term, pterm=1)
        assert await counted(watcher) == 0
    simulation.edit.clear()

    stream.elect("nats-0", terms=7)
    assert await counted(watcher) == 1
    stream.elect("nats-0", terms=2)
    assert await counted(watcher) == 3


async def test_a_deposed_leaders_term_is_ignored_and_a_rebuilt_group_starts_again(setting):
    simulation, stream = setting
    watcher = simulation.watch()
    stream.elect("nats-1", terms=4)
    await watcher.poll()

    simulation.edit = {"nats-0": with_term(state="LEADER", term=2), "nats-1": with_term(state="FOLLOWER")}
    assert await counted(watcher) == 0
    simulation.edit.clear()
    assert await counted(watcher) == 0
    stream.term, stream.leader = 1, "nats-2"
    assert await counted(watcher) == 0
    stream.elect("nats-0")
    assert await counted(watcher) == 1


async def test_a_group_that_one_poll_does_not_list_keeps_its_count(setting):
    simulation, stream = setting
    watcher = simulation.watch()
    await watcher.poll()
    # As when the leader of a stream just created dies: it looks like one still being created.
    simulation.fleet.accounts["APP"].clear()
    simulation.tick(-10)
    await watcher.poll()

    simulation.fleet.accounts["APP"]["S"] = stream
    stream.elect("nats-1")
    assert await counted(watcher) == 1


@pytest.mark.parametrize(("old_leader_is", "elections"), [("up", 2), ("down", 1)])
async def test_a_term_from_a_gap_counts_unless_it_may_be_a_failed_vote(setting, old_leader_is, elections):
    simulation, stream = setting
    finder, lifecycle = ElectionFinder(), Lifecycle()

    async def found(now, advisories=()):
        snapshot = await simulation.snapshot()
        (domain,), (group,) = analyse(snapshot, Checks()), snapshot.groups
        evidence = Evidence(
            {("", "APP", group.raft_group): Term(stream.leader, stream.term, stream.term, 2)},
            with_advisories=frozenset({""}),
            advisories=tuple(Advisory(group.asset, leader, datetime.now(UTC)) for leader in advisories),
            gap=True,
        )
        lifecycle.update([domain], now, 900)
        return sum(elected.times for elected in finder.update(domain, evidence, lifecycle, now))

    assert await found(0) == 0
    simulation.fleet.servers["nats-0" if old_leader_is == "down" else "nats-2"].dead = True
    stream.elect("nats-1", terms=2)
    assert await found(15, ["nats-1"]) == elections


async def test_without_raftz_a_new_tenure_counts_once(setting):
    async def no_raftz(request, body):
        return web.Response(status=404) if request.path == "/raftz" else web.Response(body=body)

    simulation, stream = setting
    simulation.misbehave = dict.fromkeys(simulation.urls, no_raftz)
    watcher = simulation.watch()
    assert set((await watcher.poll()).by("method", "election_method_info")) == {"leader_changes"}
    stream.elect("nats-1", terms=3)
    assert await counted(watcher) == 1
    stream.elect("nats-1", terms=2)
    assert [await counted(watcher), await counted(watcher)] == [2, 2]
    # Once for its terms, and once to ask whether it is an observer.
    assert simulation.requests["nats-0", "raftz"] == 2


async def test_accounts_take_turns_and_nothing_is_lost_or_counted_twice(simulate):
    fleet = Fleet.of(3)
    streams = [fleet.add_stream("S", [0, 1, 2], account=f"A{number}") for number in range(6)]
    simulation = await simulate(fleet)
    watcher = simulation.watch(limits={"term_accounts_per_poll": 2})

    async def a_whole_round():
        return [await counted(watcher) for _ in range(3)]

    await a_whole_round()
    assert simulation.requests["nats-0", "raftz"] == 3 * (2 + 1) + 1
    for stream in streams:
        stream.elect("nats-1", terms=3)
    # The changed leaders show at once, and the rest as each account's turn comes.
    assert await a_whole_round() == [10, 14, 18]

    fleet.servers["nats-2"].dead = True
    await watcher.poll()
    fleet.servers["nats-2"].dead = False
    for stream in streams:
        stream.elect("nats-1", terms=9)
    assert (await a_whole_round())[-1] == 18 + 6


@pytest.mark.parametrize(("accounts", "interval"), [(83, 15), (830, 15), (2500, 1), (40, 45), (40, 300)])
def test_every_account_has_its_turn_within_two_minutes(accounts, interval):
    turns, names = AccountRotation(10, interval), [("", str(number)) for number in range(accounts)]
    read_at = dict.fromkeys(names, 0)
    for poll in range(min(300, 1800 // interval)):
        now = poll * interval * 1.05
        due = turns.due(names, now)
        assert max(now - at for at in read_at.values()) <= max(120, interval * 1.051)
        assert len(due) <= max(10, 2 * accounts * interval / 120)
        read_at |= dict.fromkeys(due, now)


async def test_the_rate_and_the_finding_cover_15_minutes(setting):
    simulation, stream = setting
    watcher = simulation.watch()
    await watcher.poll()
    stream.elect("nats-1", terms=4)
    simulation.fleet.meta.elect("nats-1", terms=3)
    assert (await watcher.poll()).findings("frequent_elections", "kind") == {"meta"}

    simulation.tick(800)
    stream.elect("nats-2")
    scrape = await watcher.poll()
    assert scrape.findings("frequent_elections", "kind") == {"meta", "stream"}
    assert scrape.value("election_rate", kind="stream") == 5 / 830
    simulation.tick(100)
    scrape = await watcher.poll()
    assert (
        scrape.status("frequent_elections"),
        scrape.value("election_rate", kind="stream"),
        scrape.elections["stream"],
    ) == ("ok", 1 / 900, 5)


async def test_the_rate_is_over_the_time_watched_and_absent_in_the_first_minute(setting):
    simulation, stream = setting
    watcher, rates = simulation.watch(), []
    await watcher.poll()
    for _ in range(8):
        stream.elect("nats-1", terms=3)
        rates.append((await watcher.poll()).value("election_rate", kind="stream"))
    assert rates == [None] * 3 + [3 / 15] * 5


async def test_a_restart_excuses_elections_near_it_until_it_keeps_restarting(setting):
    simulation, stream = setting
    watcher = simulation.watch()
    await watcher.poll()
    stream.elect("nats-1", terms=6)
    assert (await watcher.poll()).status("frequent_elections") == "warning"

    statuses = []
    for _ in range(3):
        simulation.restart("nats-2")
        statuses.append((await watcher.poll()).status("frequent_elections"))
    assert statuses == ["ok", "ok", "warning"]
    assert "nats-2, which is restarting again and again" in watcher.messages("frequent_elections")


async def test_elections_long_after_a_restart_count(setting):
    simulation, stream = setting
    watcher = simulation.watch()
    simulation.restart("nats-2")
    for _ in range(10):
        await watcher.poll()
    stream.elect("nats-1", terms=5)
    assert (await watcher.poll()).status("frequent_elections") == "warning"

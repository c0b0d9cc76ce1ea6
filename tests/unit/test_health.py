"""Merging views that disagree, and what is unknown."""

import pytest
from aiohttp import web

from bench.fleet import Fleet
from tests.support.exporter import run_here
from tests.support.simulated import views_in


@pytest.fixture
def fleet():
    fleet = Fleet.of(3)
    fleet.add_stream("S", [0, 1, 2], size=100).add_consumer("c")
    return fleet


async def unreachable(_request, _body):
    raise web.HTTPBadGateway(text="<html>502</html>")


async def test_the_leaders_view_wins_over_a_followers(simulate, fleet):
    def slander(_page, reply):
        for view in views_in(reply):
            for peer in view["replicas"]:
                peer |= {"current": False, "offline": True, "lag": 2**64 - 1}

    simulation = await simulate(fleet)
    simulation.edit["nats-1"] = slander
    scrape = await simulation.watch().poll()

    assert scrape.by_server("server_leaders", kind="stream") == {"nats-0": 1, "nats-1": 0, "nats-2": 0}
    assert set(scrape.statuses.values()) == {"ok"}


async def test_a_follower_that_names_another_leader_moves_no_leader_and_is_not_healthy(simulate, fleet):
    simulation = await simulate(fleet)
    simulation.edit["nats-1"] = lambda _page, reply: [
        view.update(leader="nats-2") for view in views_in(reply)
    ]
    watcher = simulation.watch()
    scrape = await watcher.poll()

    assert scrape.by_server("server_leaders", kind="stream") == {"nats-0": 1, "nats-1": 0, "nats-2": 0}
    assert "nats-1 that runs, and is out of touch with its leader" in watcher.messages("group_degraded")


@pytest.mark.parametrize(("lag", "status"), [(20, "ok"), (1000, "ok"), (1001, "warning")])
async def test_a_follower_that_is_not_current_is_healthy_within_the_lag_limit(simulate, fleet, lag, status):
    fleet.accounts["APP"]["S"].lag["nats-1"] = lag
    scrape = await (await simulate(fleet)).watch().poll()
    assert (scrape.status("replica_lag"), scrape.status("group_degraded")) == (status, status)


async def test_a_dead_server_is_not_said_to_lag(simulate, fleet):
    fleet.accounts["APP"]["S"].lag["nats-1"] = 5000
    fleet.servers["nats-1"].dead = True
    scrape = await (await simulate(fleet)).watch().poll()
    assert scrape.findings("group_degraded", "stream") == {"S"}
    assert scrape.findings("replica_lag", "stream") == set()


@pytest.mark.parametrize(("follows", "status"), [(True, "ok"), (False, "warning")])
async def test_active_zero_is_settled_by_the_members_own_view(simulate, fleet, follows, status):
    def unheard(_page, reply):
        for view in views_in(reply):
            view["replicas"][0] |= {"active": 0, "current": False}

    simulation = await simulate(fleet)
    simulation.edit["nats-0"] = unheard
    simulation.edit["nats-1"] = lambda _page, reply: [
        follows or view.pop("leader") for view in views_in(reply)
    ]
    assert (await simulation.watch().poll()).status("group_degraded") == status


async def test_a_dropped_replica_degrades_and_a_move_does_not(simulate):
    fleet = Fleet.of(5)
    stream = fleet.add_stream("S", [0, 1, 2])
    stream.replicas = 3
    stream.add_consumer("c")
    watcher = (await simulate(fleet)).watch()
    await watcher.poll()

    stream.members.append("nats-3")
    stream.lag["nats-3"] = 10**6
    assert (await watcher.poll()).status("group_degraded") == "ok"
    del stream.members[2:]
    assert (await watcher.poll()).findings("group_degraded", "kind") == {"stream", "consumer"}
    stream.replicas = 2
    assert (await watcher.poll()).status("group_degraded") == "ok"


@pytest.mark.parametrize("sign", ["no meta group", "no Raft nodes"])
async def test_a_booting_server_is_not_standalone_and_gives_no_skew_verdict(simulate, fleet, sign):
    def booting(page, reply):
        if page == "jsz" and sign == "no meta group":
            del reply["meta_cluster"]
        for view in views_in(reply):
            view.clear()
            view["leader"] = "nats-1"

    simulation = await simulate(fleet)
    simulation.restart("nats-1")
    simulation.edit["nats-1"] = booting
    watcher = simulation.watch()
    scrape = await watcher.poll()

    assert [row["state"] for row in watcher.report["servers"]] == ["ready", "booting", "ready"]
    assert (scrape.status("storage_skew"), scrape.value("meta_peers"), watcher.report["problems"]) == (
        "unknown",
        3,
        [],
    )
    assert "nats-1" not in scrape.by_server("server_replicas")


@pytest.mark.parametrize("seen_so_far", ["the config", "the members"])
async def test_a_poll_that_meets_half_of_a_scale_up_finds_nothing(simulate, seen_so_far):
    fleet = Fleet.of(3)
    stream = fleet.add_stream("S", [2])
    simulation = await simulate(fleet)
    simulation.restart("nats-2")
    watcher = simulation.watch()
    await watcher.until_healthy()

    def half_scaled(page, reply):
        for detail in reply["account_details"][0]["stream_detail"] if page == "jsz" else ():
            if seen_so_far == "the config":
                detail["cluster"] = {"leader": "nats-2"}
            elif "config" in detail:
                detail["config"]["num_replicas"] = 1

    stream.members, stream.replicas, stream.leader = list(fleet.servers), 3, None
    simulation.edit["nats-2"] = half_scaled
    # A new stream has its account's configs read again.
    fleet.add_stream("T", [2])
    await watcher.poll()

    assert [row["state"] for row in watcher.report["servers"]] == ["ready"] * 3
    assert watcher.messages("group_leaderless") == ""


async def test_a_full_disk_is_disabled_and_never_empty(simulate, fleet):
    def disabled(page, reply):
        if page == "jsz":
            identity = reply["server_id"]
            reply.clear()
            reply |= {"server_id": identity, "disabled": True, "memory": 0, "storage": 0, "config": {}}

    simulation = await simulate(fleet)
    simulation.edit["nats-2"] = disabled
    scrape = await simulation.watch().poll()

    assert scrape.findings("jetstream_disabled", "server_name", "severity") == {("nats-2", "critical")}
    assert scrape.by_server("server_storage_bytes", storage="file") == {"nats-0": 100, "nats-1": 100}
    assert not scrape.select("server_storage_skew_ratio")
    alone = simulation.watch(["nats-2"])
    await alone.poll()
    assert (alone.report["status"], alone.report["problems"]) == (
        "unknown",
        ["No server that answers has JetStream enabled."],
    )


async def test_a_server_that_only_we_miss_pages_nobody(simulate, fleet):
    fleet.add_stream("SINGLE", [1])
    simulation = await simulate(fleet)
    watcher = simulation.watch()
    await watcher.poll()

    simulation.misbehave["nats-1"] = unreachable
    assert (await watcher.poll()).value("meta_peers_healthy") is None
    assert "not yet confirmed" in watcher.messages("server_unreachable")
    scrape = await watcher.poll()
    assert scrape.value("meta_peers_healthy") == 3
    assert {check for check, status in scrape.statuses.items() if status in ("warning", "critical")} == {
        "server_unreachable"
    }
    assert scrape.status("stream_unavailable") == "unknown"
    assert "only the exporter misses it" in watcher.messages("server_unreachable")

    fleet.servers["nats-1"].dead = True
    assert (await watcher.poll()).findings("stream_unavailable", "stream") == {"SINGLE"}
    del fleet.accounts["APP"]["SINGLE"], simulation.misbehave["nats-1"]
    fleet.servers["nats-1"].dead = False
    assert set((await watcher.poll()).statuses.values()) == {"ok"}


async def test_an_uncovered_member_has_no_cluster_label_and_its_groups_are_unjudged(simulate, fleet):
    watcher = (await simulate(fleet)).watch(["nats-1", "nats-2"])
    scrape = await watcher.poll()

    assert scrape.select("server_up", server_name="nats-0") == [
        ({"nats_cluster": "", "server_name": "nats-0"}, 0)
    ]
    assert "No target covers nats-0" in watcher.messages("server_unreachable")
    assert (scrape.value("meta_has_leader"), scrape.value("meta_peers_healthy")) == (1, None)
    assert (scrape.value("groups_unjudged", kind="stream"), scrape.status("group_degraded")) == (1, "unknown")


def claim_the_meta_group(page, reply):
    if page == "jsz":
        reply["meta_cluster"]["leader"] = "nats-2"


@pytest.mark.parametrize(("polls_in_dispute", "code", "status"), [(1, 0, "ok"), (99, 2, "critical")])
async def test_a_single_check_reports_two_meta_leaders_if_that_lasts(
    simulate, polls_in_dispute, code, status
):
    simulation = await simulate(Fleet.of(3))
    simulation.edit["nats-2"] = lambda page, reply: (
        simulation.requests["nats-2", "varz"] <= polls_in_dispute and claim_the_meta_group(page, reply)
    )
    result = await run_here("check", "--json", *simulation.urls.values())
    assert (result.code, result.check("meta_leader_disagreement")["status"]) == (code, status)


async def test_two_meta_leaders_are_critical_on_the_second_poll(simulate, fleet):
    simulation = await simulate(fleet)
    watcher = simulation.watch()
    await watcher.poll()
    simulation.edit["nats-2"] = claim_the_meta_group

    assert [(await watcher.poll()).status("meta_leader_disagreement") for _ in range(2)] == ["ok", "critical"]
    assert watcher.report["meta"][0]["leader"] == "nats-0"
    simulation.edit.clear()
    assert (await watcher.poll()).status("meta_leader_disagreement") == "ok"


async def test_a_smaller_meta_group_is_critical_for_an_hour_unless_expected(simulate):
    fleet = Fleet.of(5)
    simulation = await simulate(fleet)
    watcher, expecting = (
        simulation.watch(),
        simulation.watch(checks={"meta_size_decreased": {"expected_peers": 4}}),
    )
    await watcher.poll()
    await expecting.poll()

    fleet.meta.members.remove("nats-4")
    fleet.servers["nats-4"].dead = True
    simulation.tick(3500)
    assert (await watcher.poll()).status("meta_size_decreased") == "critical"
    scrape = await expecting.poll()
    assert (
        scrape.status("meta_size_decreased"),
        scrape.status("meta_size_even"),
        scrape.value("meta_peers_expected"),
    ) == ("ok", "ok", 4)
    simulation.tick(100)
    assert (await watcher.poll()).status("meta_size_decreased") == "ok"


async def test_a_group_being_created_is_not_leaderless(simulate, fleet):
    consumer = fleet.accounts["APP"]["S"].add_consumer("new")
    consumer.leader = None
    simulation = await simulate(fleet)
    assert (await simulation.watch().poll()).status("group_leaderless") == "critical"

    for name in fleet.servers:
        simulation.edit[name] = lambda _page, reply: (
            reply.update(now="2026-01-01T00:00:02Z") if "total" in reply else None
        )
    assert (await simulation.watch().poll()).status("group_leaderless") == "ok"


@pytest.mark.slow
async def test_2500_accounts_are_each_counted_once(simulate):
    fleet = Fleet.of(3)
    for number in range(2500):
        fleet.add_stream("S", [0, 1, 2], number % 3, account=f"A{number}")
    simulation = await simulate(fleet)
    simulation.edit["nats-0"] = lambda _page, reply: reply.get("account_details", []).reverse()

    scrape = await simulation.watch(interval=15, timeout=120).poll()

    assert scrape.by_server("server_leaders", kind="stream") == {"nats-0": 834, "nats-1": 833, "nats-2": 833}
    assert set(scrape.by_server("server_replicas", kind="stream").values()) == {2500}


async def test_two_targets_for_one_server_count_it_once(simulate, fleet):
    simulation = await simulate(fleet)
    simulation.urls["again"] = simulation.urls["nats-0"] + "/jsz"
    scrape = await simulation.watch().poll()
    assert list(scrape.by("target", "target_up").values()) == [1] * 4
    assert set(scrape.statuses.values()) == {"ok"}


@pytest.mark.parametrize(("is_made_again", "at_first"), [(True, "ok"), (False, "warning")])
async def test_a_consumer_that_is_made_again_gets_the_time_that_a_new_one_does(
    simulate, fleet, is_made_again, at_first
):
    def n2_has_not_joined(page, reply):
        for account in reply.get("account_details", ()) if page == "jsz" else ():
            for consumer in account["stream_detail"][0].get("consumer_detail", ()):
                for peer in consumer["cluster"]["replicas"]:
                    if peer["name"] == "nats-2":
                        peer.update(active=0, current=False)

    def knows_no_leader(page, reply):
        for view in views_in(reply)[1:]:
            view.pop("leader", None)

    stream = fleet.accounts["APP"]["S"]
    stream.consumers.clear()
    stream.add_consumer("brief")
    simulation = await simulate(fleet)
    watcher = simulation.watch()
    await watcher.poll()
    if is_made_again:
        stream.add_consumer("brief")
    simulation.edit = {"nats-0": n2_has_not_joined, "nats-2": knows_no_leader}

    assert (await watcher.poll()).status("group_degraded") == at_first
    await watcher.poll()
    assert (await watcher.poll()).status("group_degraded") != "ok"
    await watcher.poll()
    assert (await watcher.poll()).status("group_degraded") == "warning"
    assert "nats-2 that runs, and is out of touch with its leader" in watcher.messages("group_degraded")

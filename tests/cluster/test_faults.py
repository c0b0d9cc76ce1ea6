import signal

import pytest

from tests.support.workload import ask_the_api, publish

pytestmark = pytest.mark.core

BALANCE_CHECKS = ("leader_imbalance", "leader_colocation", "replica_imbalance", "storage_skew")


def meta(scrape):
    return tuple(
        scrape.value(f"meta_{name}") for name in ("peers", "peers_healthy", "has_leader", "fault_tolerance")
    )


def assert_no_balance_verdict(scrape):
    assert {scrape.status(check) for check in BALANCE_CHECKS} == {"unknown"}
    assert not scrape.select("server_replica_skew_ratio") + scrape.select("server_storage_skew_ratio")


OUR_OWN_COUNTS = {"server_leaders_lost_total"}
"""They need no answer from the server."""


def assert_no_figures_for(scrape, name):
    metrics = {metric for metric, labels, _ in scrape.samples if labels.get("server_name") == name}
    assert metrics - OUR_OWN_COUNTS <= {"server_up", "finding", "finding_value"}
    assert scrape.value("server_up", server_name=name, nats_cluster="east") == 0


async def test_kill_then_remove_then_lose_quorum(lab):
    cluster = await lab.cluster(5)
    leader = await cluster.meta_leader()
    victim, second, third, _ = cluster.without(leader)
    shop, system = await lab.client([cluster.named(leader)]), await lab.client([cluster.named(leader)], "sys")
    for number in range(5):
        await shop.add_stream(f"S{number}")
    await shop.add_stream("ALONE", replicas=1, placement={"tags": [f"is:{victim.name}"]})
    on_victim = {f.stream for f in await ask_the_api(SHOP=shop) if victim.name in f.members} - {"ALONE"}
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    victim.kill()
    scrape = await watcher.poll()
    assert_no_figures_for(scrape, victim.name)
    assert_no_balance_verdict(scrape)
    scrape = await watcher.until(
        lambda s: meta(s) == (5, 4, 1, 1) and s.findings("group_degraded", "stream") == on_victim
    )
    assert scrape.findings("meta_peer_lost", "server_name", "severity") == {(victim.name, "warning")}
    assert scrape.findings("stream_unavailable", "account", "stream") == {("SHOP", "ALONE")}
    assert scrape.status("meta_size_decreased") == "ok"
    assert "peers miss it too" in watcher.messages("server_unreachable")

    await system.insist("SERVER.REMOVE", {"peer": victim.name})
    scrape = await watcher.until(lambda s: meta(s) == (4, 4, 1, 1))
    assert (scrape.status("meta_size_decreased"), scrape.status("meta_size_even")) == ("critical", "warning")
    assert scrape.status("meta_peer_lost") == "ok"
    assert victim.name not in scrape.by_server("server_up")

    second.kill()
    third.kill()
    scrape = await watcher.until(lambda s: s.value("meta_has_leader") == 0)
    assert meta(scrape) == (4, None, 0, 0)
    assert (scrape.status("meta_no_leader"), scrape.status("meta_peer_lost")) == ("critical", "critical")


async def test_a_clean_stop_and_a_restart_rename_no_series(lab):
    cluster = await lab.cluster()
    leader = await cluster.meta_leader()
    stays = cluster.without(leader)[0]
    shop = await lab.client([stays])
    await shop.add_stream("S")
    await shop.add_consumer("S", "c")
    await shop.lead_from(leader, "S")
    await shop.lead_from(stays.name, "S", "c")
    await publish(shop, "S", 3)
    watcher = lab.watch(cluster.urls, checks={"frequent_elections": {"meta": 1, "stream": 1}})
    await watcher.until(lambda scrape: len(scrape.select("server_stored_message_rate")) == 3)
    before = await watcher.until_healthy()

    cluster.named(leader).stop()
    scrape = await watcher.until(
        lambda s: meta(s) == (3, 2, 1, 0) and s.value("groups", kind="stream", state="degraded")
    )
    assert scrape.findings("meta_peer_lost", "server_name", "severity") == {(leader, "critical")}
    assert_no_figures_for(scrape, leader)

    cluster.named(leader).start()
    await watcher.until_healthy()
    # Some checks need a few polls more to be sure of a server that has just started.
    after = await watcher.until(lambda scrape: lasting_series(scrape) == lasting_series(before))
    assert after.elections == {"meta": 1, "stream": 1, "consumer": 0}
    assert after.status("frequent_elections") == "ok"


async def test_a_frozen_server_costs_only_its_own_data(lab):
    cluster = await lab.cluster()
    frozen = cluster.without(await cluster.meta_leader())[0]
    others = cluster.without(frozen.name)
    shop = await lab.client(others)
    await shop.add_stream("S")
    await shop.lead_from(others[0].name, "S")
    watcher = lab.watch(cluster.urls, timeout=3)
    await watcher.until_healthy()

    frozen.send(signal.SIGSTOP)
    await publish(shop, "S", 1100, size=1)
    scrape = await watcher.until(
        lambda s: meta(s) == (3, 2, 1, 0) and s.status("group_degraded") == "warning"
    )
    assert_no_figures_for(scrape, frozen.name)
    assert_no_balance_verdict(scrape)
    assert scrape.value("poll_errors_total", reason="timeout") > 0
    assert all(
        scrape.value("server_storage_bytes", server_name=name, storage="file") > 1100 for name in others.names
    )

    frozen.send(signal.SIGCONT)
    assert meta(await watcher.until_healthy()) == (3, 3, 1, 1)


async def test_groups_without_quorum_and_then_nothing_at_all(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    await shop.add_consumer("S", "c")
    await shop.add_consumer("S", "d")
    watcher = lab.watch(cluster.urls)
    await watcher.until_healthy()

    cluster[1].kill()
    cluster[2].kill()
    scrape = await watcher.until(
        lambda s: s.by("kind", "groups", state="leaderless") == {"stream": 1, "consumer": 2}
    )
    assert scrape.findings("group_leaderless", "stream", "kind") == {("S", "stream"), ("S", "consumer")}

    cluster[0].kill()
    scrape = await watcher.poll()
    assert scrape.by_server("server_up") == dict.fromkeys(cluster.names, 0)
    assert set(scrape.statuses.values()) == {"unknown"}
    assert not [
        name
        for name, _, _ in scrape.samples
        if name.startswith(("meta_", "groups", "server_lead", "election_rate")) and name not in OUR_OWN_COUNTS
    ]

    # After a full restart the servers no longer know the missing peer's name.
    cluster[0].start()
    cluster[1].start()
    for observer in (watcher, lab.watch(cluster.urls[:2])):
        scrape = await observer.until(
            lambda s: meta(s) == (3, 2, 1, 0) and s.value("groups", kind="stream", state="degraded")
        )
        assert scrape.by_server("server_up") == {"n0": 1, "n1": 1, "n2": 0}
        assert scrape.findings("meta_peer_lost", "server_name") == {"n2"}


def lasting_series(scrape):
    """A server takes a meta snapshot when it likes, and shows none until then."""
    return {series for series in scrape.series if series[0] != "server_meta_snapshot_seconds"}

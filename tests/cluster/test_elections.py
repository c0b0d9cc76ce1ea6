import pytest

from nats_balance.demo.servers import eventually
from tests.support.partition import Network
from tests.support.workload import step_down_meta

NONE = {"meta": 0, "stream": 0, "consumer": 0}
WON = {
    "meta": "Self is new JetStream cluster metadata leader",
    "stream": "new stream leader for",
    "consumer": "new consumer leader for",
}


async def both_sources(lab, cluster, **settings):
    watchers = [lab.watch(cluster.urls, **settings), lab.watch([cluster[0].client_url("sys")], **settings)]
    for watcher in watchers:
        await watcher.until_healthy()
    return watchers


async def assert_none_counted(watchers):
    for watcher in watchers:
        await watcher.poll()
        assert (await watcher.poll()).elections == NONE


class LoggedElections:
    """The elections that the servers log from now on. On a starved server, a step-down can bring two."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._before = self._in_logs()

    def _in_logs(self):
        logs = "".join((server.folder / "log").read_text() for server in self._cluster)
        return {kind: logs.count(line) for kind, line in WON.items()}

    def count(self):
        return {kind: number - self._before[kind] for kind, number in self._in_logs().items()}

    async def assert_counted(self, watchers, **at_least):
        """Reached, and not passed by later polls."""
        for watcher in watchers:

            async def has_caught_up(watcher=watcher):
                before = self.count()
                counted = [(await watcher.poll()).elections for _ in range(3)]
                after = self.count()
                assert all(counted[-1][kind] <= after[kind] for kind in after), (counted, after)
                has_all = all(before[kind] >= number for kind, number in at_least.items())
                return has_all and counted == [before] * 3

            await eventually(has_caught_up, "the elections in the logs to be counted")


@pytest.mark.core
async def test_n_step_downs_count_n(lab):
    cluster = await lab.cluster()
    shop, system = await lab.client(cluster), await lab.client(cluster, "sys")
    await shop.add_stream("S")
    await shop.add_consumer("S", "c")
    watchers = await both_sources(lab, cluster, checks={"frequent_elections": {"restart_grace": 0}})
    has_terms = await cluster[0].get("raftz") is not None
    assert set(watchers[0].scrape.by("method", "election_method_info")) == {
        "terms" if has_terms else "leader_changes"
    }
    assert set(watchers[1].scrape.by("method", "election_method_info")) == {"advisories"}

    logged = LoggedElections(cluster)
    while (done := watchers[0].scrape.elections["stream"]) < 5:
        assert watchers[0].scrape.status("frequent_elections") == "ok"
        await shop.step_down("S")
        await logged.assert_counted(watchers, stream=done + 1)
    await shop.step_down("S", "c")
    await step_down_meta(system, cluster)

    await logged.assert_counted(watchers, stream=5, consumer=1, meta=1)
    for watcher in watchers:
        assert watcher.scrape.findings("frequent_elections", "kind", "nats_cluster") == {("stream", "east")}
        assert f"SHOP/S ({watcher.scrape.elections['stream']:.0f})" in watcher.messages("frequent_elections")


@pytest.mark.core
async def test_watchers_and_creations_are_no_elections(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("KV_settings", subjects=["$KV.settings.>"], max_msgs_per_subject=1)
    await shop.group("KV_settings")
    bucket = await shop.client.jetstream().key_value("settings")
    watchers = await both_sources(lab, cluster)

    for number in range(4):
        watches = [await bucket.watchall() for _ in range(5)]
        await shop.add_stream("AGAIN")
        await shop.add_consumer("AGAIN", "c")
        await shop.add_consumer("KV_settings", f"durable{number}")
        for watcher in watchers:
            assert (await watcher.poll()).elections == NONE
        await shop.insist("STREAM.DELETE.AGAIN")
        for watch in watches:
            await watch.stop()

    await assert_none_counted(watchers)
    assert sum(watchers[0].scrape.by_server("server_leaders", kind="consumer").values()) == 4


async def test_a_to_b_to_a_between_polls_is_two(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    watchers = await both_sources(lab, cluster)
    first, logged = (await shop.group("S"))["leader"], LoggedElections(cluster)

    await shop.step_down("S")
    steps = 1
    while (await shop.group("S"))["leader"] != first:
        await shop.step_down("S", preferred=first)
        steps += 1

    await logged.assert_counted(watchers, stream=steps)


@pytest.mark.parametrize("version", ["2.10", "newest"])
async def test_scaling_to_r1_and_back_is_no_election(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster)
    await shop.add_stream("S")
    await shop.step_down("S")
    watchers = await both_sources(lab, cluster)

    for replicas in (1, 3):
        await shop.insist("STREAM.UPDATE.S", {"name": "S", "subjects": ["S"], "num_replicas": replicas})

        async def scaled(replicas=replicas):
            return [(await server.get("jsz"))["streams"] for server in cluster].count(1) == replicas and len(
                (await shop.group("S")).get("replicas", [])
            ) == replicas - 1

        await eventually(scaled, "the stream to scale")
        for watcher in watchers:
            await watcher.until(
                lambda s, r=replicas: s.value("groups", kind="stream", state="healthy") == (r > 1)
            )

    await assert_none_counted(watchers)
    logged = LoggedElections(cluster)
    await shop.step_down("S")
    await logged.assert_counted(watchers, stream=1)


async def test_a_runaway_term_in_a_partition_is_not_a_storm(lab):
    cluster = lab.servers(3)
    network = await Network.between(lab, cluster)
    await lab.start(cluster)
    shop = await lab.client(cluster[:1])
    await shop.add_stream("S")
    await shop.lead_from("n0", "S")
    announced = await shop.client.subscribe("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.S")
    watchers = await both_sources(lab, cluster, timeout=3)
    cut = cluster.named("n2")

    async def term_on(server):
        (node,) = (await server.get("raftz?acc=SHOP"))["SHOP"].values()
        return node["term"]

    before = await term_on(cut)
    network.isolate("n2")

    async def ran_away():
        for watcher in watchers:
            assert (await watcher.poll()).elections["stream"] == 0
        return await term_on(cut) >= before + 3

    await eventually(ran_away, "the isolated member's term to run away")
    assert watchers[0].scrape.findings("meta_peer_lost", "server_name") == {"n2"}
    network.heal()
    await announced.next_msg(timeout=60)

    for watcher in watchers:
        await watcher.until_healthy()
        assert (await watcher.poll()).elections["stream"] == 1 + announced.pending_msgs
    assert await term_on(cluster[0]) >= before + 3


async def test_the_exporters_own_server_dies_during_step_downs(lab):
    cluster = lab.servers(5)
    for server in cluster:
        # The exporter cannot fail over, so the gap lasts until n0 is back.
        server.settings["cluster"]["no_advertise"] = True
    await lab.start(cluster)
    shop = await lab.client(cluster[1:])
    for stream in ("BEFORE", "ONCE", "OFTEN", "AFTER", "NEVER"):
        await shop.add_stream(stream)
        if (await shop.group(stream))["leader"] == "n0":
            await shop.step_down(stream)
    watcher = lab.watch([cluster[0].client_url("sys")])
    await watcher.until_healthy()
    announced = await shop.client.subscribe("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.*")

    async def step_down(stream):
        group = await shop.group(stream)
        await shop.step_down(
            stream, preferred=next(peer["name"] for peer in group["replicas"] if peer["name"] != "n0")
        )

    await step_down("BEFORE")
    await watcher.until(lambda scrape: scrape.elections["stream"] == 1)
    cluster[0].kill()
    await watcher.until(lambda scrape: scrape.value("target_up") == 0)
    await step_down("ONCE")
    for _ in range(3):
        await step_down("OFTEN")
    cluster[0].start()
    await watcher.until_healthy()
    await step_down("AFTER")
    await watcher.until(
        lambda s: "SHOP/AFTER" in {group["name"] for group in watcher.report["elections"]["busiest"]}
    )
    await watcher.poll()

    counted = {
        g["name"]: g["elections"] for g in watcher.report["elections"]["busiest"] if g["kind"] == "stream"
    }
    assert 1 <= counted.pop("SHOP/OFTEN") <= 3
    assert counted == {"SHOP/BEFORE": 1, "SHOP/ONCE": 1, "SHOP/AFTER": 1}
    assert watcher.scrape.elections["stream"] <= announced.pending_msgs == 6


async def test_it_fails_over_to_another_server(lab):
    cluster = await lab.cluster()
    shop = await lab.client(cluster[1:])
    await shop.add_stream("S")
    await shop.lead_from("n1", "S")
    watcher = lab.watch([cluster[0].client_url("sys")])
    await watcher.until_healthy()

    cluster[0].kill()
    await shop.step_down("S", preferred="n2")

    await watcher.until(lambda scrape: scrape.by_server("server_up") == {"n0": 0, "n1": 1, "n2": 1})
    await watcher.until(lambda scrape: scrape.elections["stream"])
    assert (await watcher.poll()).elections["stream"] == 1

"""Every dashboard query, in a real Prometheus that watches two systems with the same names."""

import json

from nats_balance.checks.model import STATUSES
from nats_balance.demo.servers import eventually
from tests.deploy.grafana import PANELS, View
from tests.deploy.monitoring import Prometheus
from tests.shipped.files import dashboards
from tests.support.reviews import Webhook, eviction
from tests.support.workload import writing

OK, INFO, UNKNOWN, _, CRITICAL = range(len(STATUSES))


async def start_system(lab, folder):
    cluster = lab.servers(3, cluster="nats")
    for server, zone in zip(cluster, "abc", strict=True):
        server.folder = lab.folder / folder / server.name
        server.settings["log_file"] = str(server.folder / "log")
        server.settings["jetstream"]["store_dir"] = str(server.folder)
        server.settings["jetstream"]["limits"] = {"max_ha_assets": 100}
        server.settings["accounts"]["SHOP"]["jetstream"] = {"max_file": 2**29}
        server.settings["server_tags"] = [f"az:{zone}"]
    return await lab.start(cluster)


async def test_every_query_returns_data_and_the_headlines_tell_the_truth(lab):
    eu, us = await start_system(lab, "eu"), await start_system(lab, "us")
    shop = await lab.client(eu)
    await shop.add_stream("ORDERS")
    await shop.lead_from("n0", "ORDERS")
    await shop.publish("ORDERS", b"an order")
    for consumer in ("a", "b", "c"):
        await shop.add_consumer("ORDERS", consumer)
        await shop.lead_from("n0", "ORDERS", consumer)
    config = lab.folder / "verifying.yaml"
    config.write_text(
        json.dumps({"accounts": {"SHOP": {"url": eu[0].client_url("shop")}}, "verify": {"enabled": True}})
    )
    copies = [lab.daemon(*eu.urls, "--interval", "1s", "--config", config) for _ in range(2)]
    exporters = [(copy, {"cluster": "eu"}) for copy in copies]
    exporters.append((lab.daemon(*us.urls, "--interval", "1s"), {"cluster": "us"}))
    guard = lab.daemon(*eu.urls, subcommand="guard")
    prometheus = await Prometheus.start(lab, exporters, guard=(guard, {"cluster": "eu"}))

    view, other = View(prometheus, cluster="eu", nats_cluster="nats"), View(prometheus, cluster="us")
    for dashboard in dashboards().values():
        await other.choose(dashboard)
        assert await view.choose(dashboard) == {
            "job": ["nats-balance"],
            "namespace": [],
            "cluster": ["eu", "us"],
            "nats_system": [],
            "nats_cluster": ["nats"],
        }
    well = {"Is it healthy?": [OK], "Servers not answering": [0], "Sick groups": [0], "Meta peers": [3]}
    await view.until(well | {"Is it balanced?": [INFO], "Meta fault tolerance": [1]})
    await eventually(lambda: view.values("Last meta snapshot"), "the meta snapshot of each minute")
    assert sorted(await view.values("Consumer leaders")) == [0, 0, 3]
    assert sorted(await view.values("Consumer leaders over fair share")) == [0, 0, 3]
    async with writing(shop, ["ORDERS"], writers=1):
        await eventually(lambda: view.values("Busiest streams"), "a message rate")
        await eventually(lambda: view.values("Fastest-growing accounts"), "an account's growth")
        assert sum(await view.values("Streams by their last verification")) == 1
        empty_while_well = await view.without_data()

    eu.named("n2").kill()
    await Webhook(guard.url).until(eviction("n1"), "n2 is not up")
    await eventually(lambda: view.values("Pods held"), "a pod that is held")
    await view.until(
        {
            "Is it healthy?": [CRITICAL],
            "Is it balanced?": [UNKNOWN],
            "Servers not answering": [1],
            "Sick groups": [4],
            "Meta fault tolerance": [0],
        }
    )
    assert empty_while_well & await view.without_data() == set()
    await other.until(well | {"Is it balanced?": [OK]})

    eu.named("n2").start()
    await view.until(well)
    assert await view.as_one_step("Servers", "server_name") == {"n0": 1, "n1": 1, "n2": 0}
    assert (await view.as_one_step("Checks", "check"))["meta_peer_lost"] == CRITICAL

    for server in eu:
        server.kill()
    await view.until({"Is it healthy?": [UNKNOWN], "Servers not answering": [3], "Sick groups": []})

    for copy in copies:
        copy.process.terminate()
    await view.until({panel["title"]: [] for panel in PANELS if panel["type"] == "stat"})
    await prometheus.assert_every_rule_ran_without_error()

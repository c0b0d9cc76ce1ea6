"""Cluster, exporter, Prometheus, Alertmanager and a webhook, all real."""

import asyncio
import contextlib
import signal
import time
from dataclasses import dataclass

import nats.errors
import pytest

from nats_balance.demo.servers import eventually, until_formed
from tests.deploy.hurry import hurried_rules
from tests.deploy.monitoring import Alertmanager, Prometheus
from tests.shipped.files import alerts_in, seconds
from tests.support.busy import busy

STREAMS = ("ORDERS", "PAYMENTS", "REFUNDS", "AUDIT")
# Leaders fall where they may, and after a restart they often do pile up.
WITHOUT_BALANCE = {
    f"NATS_BALANCE_CHECKS_{check}_ENABLED": "no"
    for check in ("LEADER_IMBALANCE", "LEADER_COLOCATION", "LOAD_IMBALANCE")
}


@dataclass
class Chain:
    cluster: object
    shop: object
    prometheus: Prometheus
    alertmanager: Alertmanager


@pytest.fixture
async def chain(lab):
    cluster = lab.servers(3)
    for server in cluster:
        server.settings |= {"lame_duck_grace_period": "1s", "lame_duck_duration": "30s"}
    await lab.start(cluster)
    shop = await lab.client(cluster)
    for stream in STREAMS:
        await shop.add_stream(stream, max_msgs=10_000)
        await shop.add_consumer(stream, "worker")
    arguments = (*cluster.urls, "--interval", "1s")
    copies = [(lab.daemon(*arguments, env=WITHOUT_BALANCE), {"pod": pod}) for pod in ("a", "b")]
    alertmanager = await Alertmanager.start(lab)
    prometheus = await Prometheus.start(lab, copies, alertmanager)
    await prometheus.until_quiet()
    return Chain(cluster, shop, prometheus, alertmanager)


def names(label_sets):
    return [labels["alertname"] for labels in label_sets]


async def test_killing_a_peer_delivers_one_page_and_restoring_it_resolves_it(chain):
    victim = chain.cluster.named(await chain.cluster.meta_leader())
    victim.kill()

    page = await chain.alertmanager.until_delivered("firing")
    (alert,) = page["alerts"]
    assert page["receiver"] == "page"
    assert alert["labels"] == {
        "alertname": "NatsMetaQuorumAtRisk",
        "severity": "critical",
        "check": "meta_peer_lost",
        "job": "nats-balance",
        "nats_cluster": "east",
        "server_name": victim.name,
    }
    assert alert["annotations"]["summary"].startswith(f"east: meta peer {victim.name} is lost")
    assert alert["annotations"]["runbook_url"].endswith("/runbooks/meta_peer_lost")
    await chain.alertmanager.until_it_holds("NatsMetaPeerLost", "NatsServerUnreachable")
    assert names(await chain.alertmanager.alerts(inhibited=False)) == ["NatsMetaQuorumAtRisk"]

    victim.start()
    resolved = await chain.alertmanager.until_delivered("resolved")
    assert [item["fingerprint"] for item in resolved["alerts"]] == [alert["fingerprint"]]
    await chain.prometheus.until_quiet()
    assert chain.alertmanager.delivered == [page, resolved]
    await chain.prometheus.assert_every_rule_ran_without_error()


async def test_lost_quorum_is_one_page_and_so_is_losing_the_last_server(chain):
    survivor, *victims = chain.cluster
    for victim in victims:
        victim.kill()

    page = await chain.alertmanager.until_delivered("firing")
    await chain.alertmanager.until_it_holds("NatsGroupLeaderless", "NatsServerUnreachable")
    assert len(await chain.alertmanager.alerts()) > 2 * len(STREAMS)
    assert names(await chain.alertmanager.alerts(inhibited=False)) == ["NatsMetaNoLeader"]
    assert chain.alertmanager.delivered == [page]
    (alert,) = page["alerts"]
    assert alert["annotations"]["summary"] == "east: the meta group has no leader"

    survivor.kill()

    async def updated():
        return chain.alertmanager.delivered[1:]

    update, *_ = await eventually(updated, "a second notification")
    assert (update["groupKey"], update["status"]) == (page["groupKey"], "firing")
    assert {item["annotations"]["summary"] for item in update["alerts"]} - {
        alert["annotations"]["summary"]
    } == {"east: the exporter reaches no working JetStream server"}
    await chain.prometheus.assert_every_rule_ran_without_error()


@pytest.mark.timeout(700)
async def test_restarting_the_only_exporter_during_an_outage_resolves_nothing_and_opens_nothing(lab):
    cluster = await lab.cluster()
    victim = cluster[2]
    for user, streams in (("shop", 26), ("bank", 1)):
        account = await lab.client(cluster[:1], user)
        await account.add_stream("SHARED")
        for number in range(streams):
            await account.add_stream(f"ALONE{number}", 1, placement={"tags": [f"is:{victim.name}"]})
    # The R1 streams are piled on one server on purpose.
    env = {"NATS_BALANCE_CHECKS_REPLICA_IMBALANCE_ENABLED": "no"}
    arguments = (*cluster.urls, "--interval", "1s")
    exporter = lab.daemon(*arguments, env=env)
    alertmanager = await Alertmanager.start(lab)
    prometheus = await Prometheus.start(lab, [(exporter, {})], alertmanager)
    await prometheus.until_quiet()

    def delivered(status):
        alerts = [alert for note in alertmanager.delivered for alert in note["alerts"]]
        return {alert["fingerprint"]: alert["labels"] for alert in alerts if alert["status"] == status}

    async def paged():
        return len(delivered("firing")) == 21

    victim.kill()
    await eventually(paged, "pages for the peer and for 20 of its streams", timeout=200)
    firing = delivered("firing")
    assert {labels.get("account") for labels in firing.values()} == {None, "SHOP", "BANK"}
    assert {labels["server_name"] for labels in firing.values()} == {victim.name}

    exporter.process.terminate()
    await prometheus.until("count_over_time((up == 0)[1m:1s]) >= 15")
    lab.daemon(*arguments, env=env, port=exporter.port)
    # Until the tickets that the lost peer must go on holding back are due, and would have been sent.
    await alertmanager.until_it_holds("NatsGroupDegraded", "NatsBalanceCannotJudge", "NatsBalanceTargetDown")
    assert {labels["alertname"] for labels in await alertmanager.alerts(inhibited=False)} == {
        "NatsMetaQuorumAtRisk",
        "NatsStreamUnavailable",
    }
    assert (delivered("firing"), delivered("resolved")) == (firing, {})

    async def all_resolved():
        return delivered("resolved") == firing

    victim.start()
    await eventually(all_resolved, "every alert to resolve", timeout=120)
    await prometheus.until_quiet()
    assert delivered("firing") == firing
    await prometheus.assert_every_rule_ran_without_error()


class Traffic:
    def __init__(self, client):
        self._client, self.stored = client, 0

    async def publish_for_ever(self, stream):
        while True:
            with contextlib.suppress(TimeoutError, nats.errors.Error):
                reply = await self._client.request(stream, bytes(200), timeout=1)
                self.stored += b'"error"' not in reply.data
            await asyncio.sleep(0.005)


async def test_a_graceful_rolling_restart_of_a_busy_cluster_delivers_nothing(lab, chain):
    timeout = seconds(alerts_in(hurried_rules())["NatsMetaQuorumAtRisk"]["for"])
    traffic = Traffic(chain.shop.client)
    for stream in STREAMS:
        lab.stack.callback(asyncio.create_task(traffic.publish_for_ever(stream)).cancel)

    await lab.stack.enter_async_context(busy(await lab.client(chain.cluster, "bank")))

    began = time.monotonic()
    for server in chain.cluster:
        stopped, stored = time.monotonic(), traffic.stored
        await asyncio.to_thread(server.stop, signal.SIGUSR2)
        # Away for long enough that the three restarts together outlast the rule's patience.
        pending_since = f'ALERTS_FOR_STATE{{alertname="NatsMetaQuorumAtRisk", server_name="{server.name}"}}'
        await chain.prometheus.until(f"time() - {pending_since} > {timeout / 3}")
        server.start()
        await until_formed(chain.cluster)
        assert time.monotonic() - stopped < timeout
        assert traffic.stored > stored + 100
    assert time.monotonic() - began > timeout

    await chain.prometheus.until_quiet()
    assert await chain.prometheus.alerts_ever("pending") >= {"NatsMetaQuorumAtRisk", "NatsServerUnreachable"}
    assert await chain.prometheus.alerts_ever("firing") == set()
    assert await chain.alertmanager.alerts() == []
    assert chain.alertmanager.delivered == []
    await chain.prometheus.assert_every_rule_ran_without_error()

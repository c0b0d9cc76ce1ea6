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

STREAMS = ("ORDERS", "PAYMENTS", "REFUNDS", "AUDIT")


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
    copies = [(lab.daemon(*cluster.urls, "--interval", "1s"), {"pod": pod}) for pod in ("a", "b")]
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
    } == {"east: no working JetStream server can be reached"}
    await chain.prometheus.assert_every_rule_ran_without_error()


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
    patience = seconds(alerts_in(hurried_rules())["NatsMetaQuorumAtRisk"]["for"])
    traffic = Traffic(chain.shop.client)
    for stream in STREAMS:
        lab.stack.callback(asyncio.create_task(traffic.publish_for_ever(stream)).cancel)

    began = time.monotonic()
    for server in chain.cluster:
        stopped, stored = time.monotonic(), traffic.stored
        await asyncio.to_thread(server.stop, signal.SIGUSR2)
        # Away for long enough that the three restarts together outlast the rule's patience.
        pending_since = f'ALERTS_FOR_STATE{{alertname="NatsMetaQuorumAtRisk", server_name="{server.name}"}}'
        await chain.prometheus.until(f"time() - {pending_since} > {patience / 3}")
        server.start()
        await until_formed(chain.cluster)
        assert time.monotonic() - stopped < patience
        assert traffic.stored > stored + 100
    assert time.monotonic() - began > patience

    await chain.prometheus.until_quiet()
    assert await chain.prometheus.alerts_ever("pending") >= {"NatsMetaQuorumAtRisk", "NatsServerUnreachable"}
    assert await chain.prometheus.alerts_ever("firing") == set()
    assert await chain.alertmanager.alerts() == []
    assert chain.alertmanager.delivered == []
    await chain.prometheus.assert_every_rule_ran_without_error()

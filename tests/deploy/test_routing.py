"""The example Alertmanager config, by amtool and in a real Alertmanager."""

import pytest

from nats_balance.demo.servers import eventually
from tests.deploy.monitoring import Alertmanager
from tests.shipped.files import ALERTMANAGER, RULES, alerts_in, labels_of, read_yaml, run
from tests.support.programs import need

ALERTS = alerts_in(read_yaml(RULES))
RECEIVERS = {"critical": "page", "warning": "ticket", "info": "notice"}


def test_amtool_accepts_the_config():
    assert "SUCCESS" in run(need("amtool"), "check-config", ALERTMANAGER)


def test_amtool_routes_every_alert_to_its_receiver():
    command = (need("amtool"), "config", "routes", "test", f"--config.file={ALERTMANAGER}")
    routed = {
        name: run(*command, f"alertname={name}", f"severity={rule['labels']['severity']}").strip()
        for name, rule in ALERTS.items()
    }
    assert routed == {name: RECEIVERS[rule["labels"]["severity"]] for name, rule in ALERTS.items()}


@pytest.mark.parametrize("severity", RECEIVERS)
def test_a_tenants_route_takes_nothing_from_the_operators(severity):
    command = (need("amtool"), "config", "routes", "test", f"--config.file={ALERTMANAGER}")
    assert (
        run(*command, "account=EXAMPLE_TENANT", f"severity={severity}").strip()
        == f"example-tenant,{RECEIVERS[severity]}"
    )


def alert(name, **labels):
    return labels_of(ALERTS[name]) | {"job": "nats-balance", "nats_cluster": "nats"} | labels


N1, N2 = {"server_name": "n1"}, {"server_name": "n2"}
SCENES = {
    "lost quorum": (
        [alert("NatsMetaNoLeader"), alert("NatsStorageAlmostFull", **N1)],
        [
            *(alert("NatsGroupLeaderless", stream=f"S{number}") for number in range(50)),
            alert("NatsMetaQuorumAtRisk", **N1),
            alert("NatsStreamUnavailable", stream="R1"),
            alert("NatsBalanceCannotJudge"),
        ],
    ),
    "lost quorum elsewhere": (
        [
            alert("NatsMetaNoLeader"),
            *(
                alert("NatsGroupLeaderless", **{label: "other"})
                for label in ("cluster", "namespace", "job", "nats_system", "domain")
            ),
        ],
        [],
    ),
    "a lost peer": (
        [
            alert("NatsMetaPeerLost", **N1),
            alert("NatsServerUnreachable", **N2),
            alert("NatsStreamUnavailable", stream="R1"),
            alert("NatsGroupDegraded", nats_cluster="west"),
        ],
        [alert("NatsServerUnreachable", **N1), alert("NatsGroupDegraded"), alert("NatsBalanceTargetDown")],
    ),
    "a full store": (
        [
            alert("NatsStorageAlmostFull", **N1),
            alert("NatsStorageSkew", **N1),
            alert("NatsStoragePressure", **N2),
        ],
        [
            alert(name, **N1)
            for name in ("NatsStoragePressure", "NatsStorageFillingUp", "NatsStorageSkewMild")
        ],
    ),
}


@pytest.mark.parametrize(("heard", "held_back"), SCENES.values(), ids=SCENES)
async def test_a_cause_inhibits_its_consequences_and_nothing_else(lab, heard, held_back):
    alertmanager = await Alertmanager.start(lab)
    await alertmanager.post(*heard, *held_back)

    async def settled():
        active = await alertmanager.alerts(inhibited=False)
        return active if len(active) <= len(heard) else None

    active = await eventually(settled, "the inhibitions", timeout=20)
    assert sorted(map(sorted, map(dict.items, active))) == sorted(map(sorted, map(dict.items, heard)))
    assert len(await alertmanager.alerts()) == len(heard) + len(held_back)

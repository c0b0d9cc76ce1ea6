"""What the chart renders."""

import json
import re

import pytest
import yaml

from nats_balance import __version__
from nats_balance.config.verify import Verify, Window
from tests.deploy.chart import EVERYTHING, NAMESPACE, WITH_RULES, helm, refusal, render
from tests.shipped.files import CASES, CHART, RULES, alerts_in, dashboards, read_yaml, rules_in, run
from tests.support.exporter import COMMAND, configure
from tests.support.programs import need


def config_of(manifests, suffix="nats-balance"):
    return yaml.safe_load(manifests.one("ConfigMap", suffix)["data"]["config.yaml"])


def rules(**values):
    return render({"prometheusRule": {**WITH_RULES, **values}}).one("PrometheusRule")["spec"]


def test_the_defaults_need_no_operator_and_the_program_accepts_them(tmp_path):
    manifests = render()
    assert sorted(item["kind"] for item in manifests) == ["ConfigMap", "Deployment", "Service"]
    assert manifests.exporter_pod["spec"]["containers"][0]["image"] == f"nats-balance:{__version__}"
    _, *arguments = manifests.materialise(manifests.exporter_pod, {}, tmp_path)
    assert f"dns+http://nats-headless.{NAMESPACE}.svc:8222" in run(*COMMAND, "check-config", *arguments)


@pytest.mark.parametrize(
    ("nats", "target"),
    [
        ({"release": "bus"}, f"dns+http://bus-nats-headless.{NAMESPACE}.svc:8222"),
        ({"release": "my-nats", "namespace": "bus"}, "dns+http://my-nats-headless.bus.svc:8222"),
        ({"fullname": "js", "monitorTls": True}, f"dns+https://js-headless.{NAMESPACE}.svc:8222"),
    ],
)
def test_it_finds_a_stock_nats_release(nats, target):
    assert config_of(render({"nats": nats}))["targets"] == [target]


def test_only_the_exporters_pods_are_behind_the_service_and_none_looks_like_nats():
    manifests = render(EVERYTHING)
    wanted = manifests.one("Service")["spec"]["selector"].items()
    exporter, job = (pod["metadata"]["labels"] for pod in (manifests.exporter_pod, manifests.apply_pod))
    assert wanted <= exporter.items()
    assert not wanted <= job.items()
    assert "nats" not in {*exporter.values(), *job.values()}
    scraped = manifests.one("ServiceMonitor")["spec"]["selector"]["matchLabels"]
    assert scraped.items() <= manifests.one("Service")["metadata"]["labels"].items()


def test_the_exporter_gets_no_accounts_credentials():
    manifests = render(EVERYTHING)
    exporter = json.dumps([manifests.exporter_pod, config_of(manifests)])
    job = json.dumps([manifests.apply_pod, config_of(manifests, "-apply")])
    for secret in ("shop.creds", "bank", "accounts", "NATS_BALANCE_LOG_LEVEL"):
        assert secret in job
        assert secret not in exporter
    assert config_of(manifests, "-apply")["accounts"]["SHOP"]["url"] == "nats://bus-nats.nats.svc:4222"


def test_the_values_for_verifying_reach_the_exporters_config():
    verify = {"enabled": True, "window": "22:00-05:30", "excludeStreams": ["SHOP/LOGS"], "rate": "1MiB"}
    values = {"verify": verify, "accounts": {"SHOP": {"user": "shop"}}, "config": {"verify": {"retry": "1h"}}}

    assert configure(**config_of(render(values))).verify == Verify(
        enabled=True, retry=3600, rate=2**20, window=Window(1320, 330), exclude_streams=("SHOP/LOGS",)
    )
    assert "verify" not in config_of(render({}))


def test_a_new_config_restarts_the_pods():
    before, after = (render({"config": {"interval": value}}).exporter_pod for value in ("15s", "30s"))
    assert before["metadata"]["annotations"] != after["metadata"]["annotations"]


def test_a_packaged_chart_holds_the_shipped_rules_and_dashboards(tmp_path):
    run(helm(), "package", CHART, "--destination", tmp_path)
    values = {part: {"enabled": True} for part in ("dashboards", "guard")} | {"prometheusRule": WITH_RULES}
    manifests = render(values, chart=next(tmp_path.glob("*.tgz")))

    shelf = manifests.one("ConfigMap", "-dashboards")
    assert shelf["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert {name: json.loads(text) for name, text in shelf["data"].items()} == dashboards()
    exporter, guard = (f'job="nats-balance{own}", namespace="{NAMESPACE}"' for own in ("", "-guard"))
    text = RULES.read_text().replace('job=~".*nats-balance.*-guard"', guard)
    narrowed = yaml.safe_load(re.sub(r'job!=""|job=~".*?"', exporter, text))
    alerts_in(narrowed)["NatsBalanceGuardDown"]["expr"] += f"or on () absent(up{{{guard}}})"
    assert manifests.one("PrometheusRule")["spec"] == narrowed


def test_the_rendered_rules_fire_for_their_own_release_alone(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules()))
    (tmp_path / "tests").mkdir()
    suite = read_yaml(CASES / "meta_no_leader.yaml")
    for case in suite["tests"]:
        case["input_series"] = [
            series | {"series": series["series"].replace("{", f'{{namespace="{namespace}", ')}
            for series in case["input_series"]
            for namespace in (NAMESPACE, "another")
        ]
        for alert in (alert for test in case["alert_rule_test"] for alert in test["exp_alerts"]):
            alert["exp_labels"]["namespace"] = NAMESPACE
    (tmp_path / "tests" / "case.yaml").write_text(yaml.safe_dump(suite))
    assert "SUCCESS" in run(need("promtool"), "test", "rules", tmp_path / "tests" / "case.yaml")


def test_alerts_can_be_overridden_one_by_one():
    changes = {"for": "2h", "keepFiringFor": "0s", "severity": "info", "annotations": {"summary": "Uneven"}}
    document = rules(
        selector='job="jetstream"',
        runbookBaseUrl="https://wiki.example.com/nats/",
        runbookSuffix=".md",
        alertLabels={"team": "bus"},
        alerts={
            "NatsLeaderImbalance": changes | {"labels": {"team": "capacity"}},
            "NatsMetaSizeEven": {"enabled": False},
        },
    )
    alerts = alerts_in(document)
    assert set(alerts_in(read_yaml(RULES))) - set(alerts) == {
        "NatsMetaSizeEven",
        "NatsBalanceGuardDown",
        "NatsPodHeld",
    }
    changed = alerts["NatsLeaderImbalance"]
    assert (changed["for"], changed["keep_firing_for"]) == ("2h", "0s")
    assert changed["labels"] == {"severity": "info", "team": "capacity"}
    assert changed["annotations"]["summary"] == "Uneven"
    assert changed["annotations"]["runbook_url"] == "https://wiki.example.com/nats/leader_imbalance.md"
    assert alerts["NatsMetaNoLeader"]["labels"] == {"severity": "critical", "team": "bus"}
    assert all('{job="jetstream"' in rule["expr"] for rule in rules_in(document))


def test_the_longest_release_name_gives_valid_names():
    manifests = render(EVERYTHING, release="r" * 53)
    services = {item["metadata"]["name"] for item in manifests if item["kind"] == "Service"}
    assert [len(name) <= 63 for name in services] == [True, True]
    assert len(manifests.one("CronJob", "-apply")["metadata"]["name"]) <= 52


@pytest.mark.parametrize(
    ("values", "hint"),
    [
        ({"servicemonitor": {"enabled": True}}, "servicemonitor"),
        ({"prometheusRule": {"enabled": True}}, "set prometheusRule.runbookBaseUrl"),
        ({"prometheusRule": {**WITH_RULES, "alerts": {"NatsNoLeader": {}}}}, "NatsMetaNoLeader"),
        ({"prometheusRule": {"alerts": {"NatsMetaNoLeader": {"for": "5 minutes"}}}}, "for"),
        ({"config": {"accounts": {"SHOP": {}}}}, "use apply.accounts"),
        ({"config": {"listen": ":80"}}, "use service.port"),
        ({"credentials": {"nats": {"credsKey": "sys.creds"}}}, "existingSecret"),
        ({"credentials": {"nats": {"existingSecret": "sys"}}}, "credsKey"),
        ({"apply": {"enabled": True}}, "at least one account"),
        ({"verify": {"enabled": True}}, "at least one account in accounts"),
        ({"web": {"tls": True}}, "web.existingSecret"),
        ({"guard": {"enabled": True, "failurePolicy": "fail"}}, "failurePolicy"),
        ({"guard": {"enabled": True, "clientCertificate": {"names": ["a"]}}}, "existingSecret"),
    ],
)
def test_a_mistake_in_the_values_is_refused(values, hint):
    assert hint in refusal(values)


@pytest.mark.parametrize(
    ("state", "volumes", "claims"),
    [
        ({}, [{"emptyDir": {}}], 0),
        ({"enabled": False}, [], 0),
        ({"persistence": {"enabled": True}}, [{"persistentVolumeClaim": {"claimName": "nats-balance"}}], 1),
        ({"persistence": {"existingClaim": "mine"}}, [{"persistentVolumeClaim": {"claimName": "mine"}}], 0),
    ],
)
def test_the_state_is_on_an_empty_dir_or_a_claim(state, volumes, claims):
    manifests = render({"state": state})
    pod = manifests.exporter_pod["spec"]
    assert [volume for volume in pod["volumes"] if volume.pop("name") == "exporter-state"] == volumes
    assert ("--state-dir=/var/lib/nats-balance" in pod["containers"][0]["args"]) == bool(volumes)
    assert sum(item["kind"] == "PersistentVolumeClaim" for item in manifests) == claims


def test_two_copies_cannot_share_a_claim():
    assert "needs replicaCount 1" in refusal({"replicaCount": 2, "state": {"persistence": {"enabled": True}}})


def test_only_the_guard_has_access_to_the_api_and_it_gets_no_accounts_login():
    manifests = render(EVERYTHING | {"accounts": EVERYTHING["apply"]["accounts"]})
    guard = manifests.guard_pod

    pods = (manifests.exporter_pod, manifests.apply_pod, guard)
    assert [pod["spec"]["automountServiceAccountToken"] for pod in pods] == [False, False, True]
    assert "shop.creds" not in json.dumps([guard, config_of(manifests, "-guard")])
    assert not manifests.one("Service")["spec"]["selector"].items() <= guard["metadata"]["labels"].items()
    assert (
        manifests.one("Service", "-guard")["spec"]["selector"].items() <= guard["metadata"]["labels"].items()
    )
    assert {manifests.one(kind, "-guard")["metadata"]["namespace"] for kind in ("Role", "Lease")} == {"nats"}
    settings = configure(**config_of(manifests, "-guard")).guard
    assert (settings.namespace, settings.statefulset, settings.server_prefix) == ("nats", "bus-nats", "east-")


@pytest.mark.parametrize("issuer", [{}, {"kind": "ClusterIssuer", "name": "company"}])
def test_cert_manager_issues_the_certificate_that_the_guard_mounts_and_the_webhook_trusts(issuer):
    manifests = render({"guard": {"enabled": True, "certManager": {"enabled": True, "issuerRef": issuer}}})
    certificate = manifests.one("Certificate", "-guard")["spec"]
    webhook = manifests.one("ValidatingWebhookConfiguration", NAMESPACE)

    assert {"name": "guard-tls", "secret": {"secretName": certificate["secretName"]}} in manifests.guard_pod[
        "spec"
    ]["volumes"]
    assert certificate["dnsNames"] == [f"nats-balance-guard.{NAMESPACE}.svc"]
    assert certificate["issuerRef"] == (issuer or {"kind": "Issuer", "name": "nats-balance-guard"})
    assert webhook["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": f"{NAMESPACE}/nats-balance-guard"
    }
    assert "caBundle" not in webhook["webhooks"][0]["clientConfig"]
    kinds = [item["kind"] for item in manifests]
    assert (kinds.count("Secret"), kinds.count("Issuer")) == (0, 0 if issuer else 2)


def test_the_guard_keeps_to_the_exporters_verification():
    values = {"guard": {"enabled": True}, "verify": {"enabled": True}, "accounts": {"SHOP": {"user": "shop"}}}

    arguments = render(values).guard_pod["spec"]["containers"][0]["args"]

    assert f"--exporter=http://nats-balance.{NAMESPACE}.svc:7778" in arguments

"""The chart on a real API server, in a namespace that enforces the restricted profile."""

import pytest
import yaml

from tests.deploy.chart import EVERYTHING, NAMESPACE, WITH_RULES, render
from tests.deploy.kubernetes import Kubernetes
from tests.shipped.files import CHART, outside_schema

STRICTLY = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
KINDS = (
    "deployment,service,configmap,cronjob,pdb,networkpolicy,servicemonitor,prometheusrule,"
    "serviceaccount,role,rolebinding,lease,secret,validatingwebhookconfiguration"
)


@pytest.fixture
async def kubernetes(lab):
    definitions = [outside_schema(f"{name}.yaml") for name in ("servicemonitors", "prometheusrules")]
    kubernetes = await Kubernetes.start(lab)
    for file in definitions:
        kubernetes.kubectl("create", "--filename", file)
    kubernetes.kubectl("wait", "crd", "--all", "--for=condition=Established", "--timeout=60s")
    kubernetes.kubectl("create", "namespace", NAMESPACE)
    restricted = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
    kubernetes.kubectl("label", "namespace", NAMESPACE, *restricted)
    kubernetes.kubectl("create", "serviceaccount", "default")
    kubernetes.kubectl("create", "namespace", EVERYTHING["nats"]["namespace"])
    return kubernetes


def as_pod(template):
    metadata = template["metadata"] | {"name": "trial"}
    return yaml.safe_dump({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})


def installed(kubernetes):
    return sorted(
        (item["kind"], item["metadata"]["name"])
        for item in kubernetes.get(
            KINDS, "--all-namespaces", "--selector=app.kubernetes.io/instance=nats-balance"
        )["items"]
    )


def rendered(values):
    # No controller here would let a claim go, so claims are left out.
    manifests = [item for item in render(values) if item["kind"] != "PersistentVolumeClaim"]
    return sorted((item["kind"], item["metadata"]["name"]) for item in manifests)


async def test_it_installs_and_upgrades_with_everything_on(kubernetes):
    everything = render(EVERYTHING)
    assert len({item["kind"] for item in everything}) == len(KINDS.split(","))
    for manifests in (render(), everything):
        kubernetes.kubectl(*STRICTLY, input=yaml.safe_dump_all(manifests))
    # The profile is enforced on pods alone, and no controller here would create them.
    for template in (everything.exporter_pod, everything.apply_pod):
        kubernetes.kubectl(*STRICTLY, input=as_pod(template))
    loosened = render({"securityContext": {"allowPrivilegeEscalation": True}}).exporter_pod
    assert "violates PodSecurity" in kubernetes.attempt(*STRICTLY, input=as_pod(loosened)).stderr

    def deploy(verb, values):
        notes = kubernetes.helm(verb, "nats-balance", CHART, "--values=-", input=yaml.safe_dump(values))
        assert installed(kubernetes) == rendered(values)
        return notes, kubernetes.get("deployment", "nats-balance")

    notes, first = deploy("install", EVERYTHING)
    kubernetes.kubectl(*STRICTLY, input=as_pod(everything.guard_pod))
    assert "dns+https://bus-nats-headless.nats.svc:8222" in notes
    assert "port-forward service/nats-balance 7778:80" in notes

    _, second = deploy(
        "upgrade", EVERYTHING | {"config": {"interval": "30s"}, "commonLabels": {"team": "bus"}}
    )
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert second["metadata"]["generation"] > first["metadata"]["generation"]
    assert "interval: 30s" in kubernetes.get("configmap", "nats-balance")["data"]["config.yaml"]

    _, with_claim = deploy("upgrade", {"state": {"persistence": {"enabled": True, "size": "2Gi"}}})
    assert with_claim["spec"]["strategy"] == {"type": "Recreate"}
    assert kubernetes.get("pvc", "nats-balance")["spec"]["resources"]["requests"] == {"storage": "2Gi"}
    kubernetes.kubectl(*STRICTLY, input=as_pod(with_claim["spec"]["template"]))

    notes, _ = deploy("upgrade", {"prometheusRule": WITH_RULES})
    assert "prometheusRule.labels.release" in notes
    deploy("upgrade", EVERYTHING)

    kubernetes.helm("uninstall", "nats-balance")
    assert installed(kubernetes) == []

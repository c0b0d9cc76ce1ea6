"""Renders the chart, and does a kubelet's part for its pods."""

import subprocess
from pathlib import Path

import yaml

from tests.shipped.files import CHART, read_yaml, run
from tests.support.programs import need

NAMESPACE = "messaging"
EVERYTHING = read_yaml(Path(__file__).with_name("everything.yaml"))
WITH_RULES = {"enabled": True, "runbookBaseUrl": "http://localhost:7778/runbooks"}


def helm():
    return need("helm", only_on_x86=True)


class Manifests(list):
    def one(self, kind, suffix="nats-balance"):
        (found,) = [
            item for item in self if item["kind"] == kind and item["metadata"]["name"].endswith(suffix)
        ]
        return found

    @property
    def exporter_pod(self):
        return self.one("Deployment")["spec"]["template"]

    @property
    def apply_pod(self):
        return self.one("CronJob", "-apply")["spec"]["jobTemplate"]["spec"]["template"]

    @property
    def guard_pod(self):
        return self.one("Deployment", "-guard")["spec"]["template"]

    def materialise(self, pod, secrets, root):
        """Writes the pod's volumes under `root`, and returns its arguments with the paths moved there."""
        (container,) = pod["spec"]["containers"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}

        def moved(text):
            for mount in container["volumeMounts"]:
                text = text.replace(mount["mountPath"], f"{root}{mount['mountPath']}")
            return text

        for mount in container["volumeMounts"]:
            for name, text in self._files(volumes[mount["name"]], secrets).items():
                file = root / mount["mountPath"].lstrip("/") / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(moved(text))
        return [moved(argument) for argument in container["args"]]

    def _files(self, volume, secrets):
        if "configMap" in volume:
            return self.one("ConfigMap", volume["configMap"]["name"])["data"]
        if "emptyDir" in volume:
            return {}
        if "secret" in volume:
            return secrets[volume["secret"]["secretName"]]
        return {
            item["path"]: secrets[source["secret"]["name"]][item["key"]]
            for source in volume["projected"]["sources"]
            for item in source["secret"]["items"]
        }


def _template(release, chart):
    return [helm(), "template", release, chart, f"--namespace={NAMESPACE}", "--values=-"]


def render(values=None, release="nats-balance", chart=CHART):
    text = run(*_template(release, chart), input=yaml.safe_dump(values or {}))
    return Manifests(filter(None, yaml.safe_load_all(text)))


def refusal(values):
    result = subprocess.run(
        _template("nats-balance", CHART), input=yaml.safe_dump(values), capture_output=True, text=True
    )
    assert result.returncode != 0
    return result.stderr

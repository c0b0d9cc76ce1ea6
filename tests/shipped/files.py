"""The files that the project ships beside the program."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.programs import ROOT

RULES = ROOT / "alerts" / "rules.yaml"
ALERTMANAGER = ROOT / "alerts" / "alertmanager.yaml"
CASES = ROOT / "alerts" / "tests"
RUNBOOKS = ROOT / "docs" / "runbooks"
DASHBOARDS = ROOT / "dashboards"
CHART = ROOT / "helm" / "nats-balance"
SCHEMAS_VARIABLE = "OUTSIDE_SCHEMAS"


def read_yaml(file):
    return yaml.safe_load(file.read_text())


def rules_in(document):
    return [rule for group in document["groups"] for rule in group["rules"]]


def alerts_in(document):
    return {rule["alert"]: rule for rule in rules_in(document) if "alert" in rule}


def labels_of(alert):
    """The labels that every instance of an alerting rule has."""
    of_check = re.search(r'nats_balance_finding:max\{[^}]*check="(\w+)"', alert["expr"])
    return {"alertname": alert["alert"]} | alert["labels"] | ({"check": of_check[1]} if of_check else {})


def seconds(duration):
    return int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[duration[-1]]


def dashboards():
    return {file.name: json.loads(file.read_text()) for file in sorted(DASHBOARDS.glob("*.json"))}


def panels_of(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def outside_schema(name):
    """Grafana's and the Prometheus Operator's schemas are not ours to commit."""
    folder = os.environ.get(SCHEMAS_VARIABLE)
    if not folder:
        pytest.skip(f"{SCHEMAS_VARIABLE} does not name a folder that holds {name}")
    return Path(folder) / name


def run(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout

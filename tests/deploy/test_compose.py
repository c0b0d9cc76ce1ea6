"""The compose example's files, each read by its own program. The stack itself is not started."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.shipped.files import run
from tests.support.exporter import COMMAND
from tests.support.programs import ROOT, need

FOLDER = ROOT / "compose"


@pytest.fixture(scope="module")
def services():
    compose = need("docker-compose", only_on_x86=True)
    return json.loads(run(compose, "--file", FOLDER / "compose.yaml", "config", "--format=json"))["services"]


def test_mounted_files_exist_and_ports_stay_on_loopback(services):
    assert {"nats-0", "nats-balance", "prometheus", "alertmanager", "grafana"} <= set(services)
    for service in services.values():
        assert all(
            Path(volume["source"]).exists()
            for volume in service.get("volumes", [])
            if volume["type"] == "bind"
        )
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_nats_accepts_its_config(services):
    environment = os.environ | services["nats-0"]["environment"]
    run(need("nats-server"), "-t", "--config", FOLDER / "nats.conf", env=environment)


def test_the_exporter_accepts_its_arguments_and_they_cover_every_server(services):
    command, *arguments = services["nats-balance"]["command"]
    settings = run(*COMMAND, "check-config", *arguments)
    assert command == "serve"
    assert f"state_dir: {services['nats-balance']['volumes'][0]['target']}" in settings
    assert all(f"{name}:8222" in settings for name in services if "SERVER_NAME" in str(services[name]))


def test_prometheus_accepts_its_config_and_finds_the_rules(services, tmp_path):
    for volume in services["prometheus"]["volumes"]:
        shutil.copy(volume["source"], tmp_path / Path(volume["target"]).name)
    assert "rules found" in run(need("promtool"), "check", "config", tmp_path / "prometheus.yml")

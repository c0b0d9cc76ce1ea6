"""The core cluster tests, with each server in a container that testcontainers starts."""

import sys
from xml.etree import ElementTree

import pytest

from tests.deploy.podman import NATS_IMAGE, import_nats_image
from tests.shipped.files import run
from tests.support.programs import ROOT


@pytest.mark.timeout(900)
async def test_the_core_tests_pass_in_containers(podman, tmp_path):
    import_nats_image(podman)
    report = tmp_path / "report.xml"

    async with podman.serving(tmp_path) as address:
        run(
            *(sys.executable, "-m", "pytest", "-m", "core", "--nats-image", NATS_IMAGE, "tests/cluster"),
            *(f"--basetemp={tmp_path / 'core'}", f"--junitxml={report}", "-p", "no:cacheprovider"),
            env=podman.environment | {"DOCKER_HOST": address, "TESTCONTAINERS_RYUK_DISABLED": "true"},
            cwd=ROOT,
        )
    totals = ElementTree.parse(report).find("testsuite").attrib
    passed = int(totals["tests"]) - int(totals["skipped"])
    started = podman("events", "--stream=false", "--filter=event=start", "--format={{.Image}}").split()
    assert 0 < passed <= started.count(NATS_IMAGE)
    assert podman("ps", "--all", "--quiet") == ""

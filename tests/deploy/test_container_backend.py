"""The core cluster tests, with each server in a container that testcontainers starts."""

import re
import subprocess
import sys
import tarfile
from xml.etree import ElementTree

import pytest

from nats_balance.demo.servers import eventually
from tests.shipped.files import run
from tests.support.processes import running
from tests.support.programs import ROOT, need

IMAGE = "localhost/nats:local"


def import_nats_image(podman):
    """The local nats-server and the libraries that it links to, started as the official image is."""
    server, archive = need("nats-server"), podman.folder / "nats.tar"
    # ldd fails on a static build, which needs no library.
    libraries = subprocess.run(["ldd", server], capture_output=True, text=True, check=False).stdout
    with tarfile.open(archive, "w", dereference=True) as tar:
        tar.add(server, "nats-server")
        for library in set(re.findall(r"/\S+", libraries)):
            tar.add(library)
    podman("import", '--change=ENTRYPOINT ["/nats-server"]', archive, IMAGE)


@pytest.mark.timeout(900)
async def test_the_core_tests_pass_in_containers(podman, tmp_path):
    import_nats_image(podman)
    socket, report = podman.folder / "api.sock", tmp_path / "report.xml"
    service = (podman.program, "system", "service", "--time=0", f"unix://{socket}")

    async def listening():
        return socket.exists()

    with running(tmp_path / "podman.log", *service, env=podman.environment):
        await eventually(listening, "podman's socket")
        run(
            *(sys.executable, "-m", "pytest", "-m", "core", "--nats-image", IMAGE, "tests/cluster"),
            *(f"--basetemp={tmp_path / 'core'}", f"--junitxml={report}", "-p", "no:cacheprovider"),
            env=podman.environment
            | {"DOCKER_HOST": f"unix://{socket}", "TESTCONTAINERS_RYUK_DISABLED": "true"},
            cwd=ROOT,
        )
    totals = ElementTree.parse(report).find("testsuite").attrib
    passed = int(totals["tests"]) - int(totals["skipped"])
    started = podman("events", "--stream=false", "--filter=event=start", "--format={{.Image}}").split()
    assert 0 < passed <= started.count(IMAGE)
    assert podman("ps", "--all", "--quiet") == ""

"""The Dockerfile, built on a local Debian base so that no registry is needed, and run by podman."""

import contextlib
import json
import time
from urllib.parse import urlsplit

import aiohttp
import pytest

from nats_balance.demo.servers import eventually
from tests.shipped.files import RULES, alerts_in, read_yaml, run
from tests.support.programs import ROOT, need
from tests.support.scrape import Scrape
from tools import debian

BASE, IMAGE = "localhost/base", "localhost/nats-balance"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
LOCKED_DOWN = ("--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL", "--security-opt=no-new-privileges")

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def image(podman):
    archive = podman.folder / "base.tar"
    packages = "--include=python3,python3-venv,ca-certificates"
    run(need("mmdebstrap"), "--variant=essential", packages, "bookworm", archive, debian.mirror())
    podman("import", "--change=ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin", archive, BASE)
    podman(
        "build",
        # The OCI format has no health check.
        "--format=docker",
        "--layers=false",
        "--pull-never",
        "--network=host",
        f"--build-arg=BASE_IMAGE={BASE}",
        # pip must trust whatever this machine trusts.
        f"--volume={CA_BUNDLE}:{CA_BUNDLE}:ro",
        f"--tag={IMAGE}",
        ROOT,
    )
    return IMAGE


async def serve(lab, podman, image, targets, *options):
    """The container, and a function that fetches a page from it."""
    address = f"127.0.0.1:{lab.ports.take()}"
    settings = {"LISTEN": address, "INTERVAL": "1s", "TARGETS": ",".join(targets)}
    environment = [f"--env=NATS_BALANCE_{name}={value}" for name, value in settings.items()]
    container = podman("run", "--detach", *LOCKED_DOWN, *environment, *options, image)
    lab.stack.callback(podman, "rm", "--force", "--time=0", container)

    async def get(path):
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", f"http://{address}{path}", raise_for_status=True) as reply:
                return await reply.text()
        return ""

    await eventually(lambda: get("/healthz"), "the container to listen")
    return container, get


async def test_locked_down_it_serves_a_real_cluster_and_stops_on_sigterm(lab, podman, image):
    cluster = await lab.cluster(3)
    await (await lab.client(cluster)).add_stream("ORDERS")
    container, get = await serve(lab, podman, image, cluster.urls)

    async def sees_the_stream():
        scrape = Scrape(await get("/metrics"))
        return scrape if scrape.value("groups", kind="stream", state="healthy") == 1 else None

    scrape = await eventually(sees_the_stream, "the container's metrics")
    assert scrape.by_server("server_up") == dict.fromkeys(cluster.names, 1)

    status = dict(
        line.split(":", 1) for line in podman("exec", container, "cat", "/proc/1/status").splitlines()
    )
    assert set(status["Uid"].split()) == {"65532"}
    assert int(status["CapBnd"], 16) == 0
    assert not podman.succeeds("exec", container, "touch", "/tmp/written")

    assert podman.succeeds("healthcheck", "run", container)
    podman("kill", "--signal=SIGSTOP", container)
    assert not podman.succeeds("healthcheck", "run", container)
    podman("kill", "--signal=SIGCONT", container)

    asked = time.monotonic()
    podman("kill", "--signal=SIGTERM", container)
    assert podman("wait", container) == "0"
    assert time.monotonic() - asked < 10, "Docker would have killed it by now"


async def test_locked_down_it_can_write_its_state_to_a_new_volume(lab, podman, image):
    folder = "/var/lib/nats-balance"
    options = (f"--volume=state:{folder}", f"--env=NATS_BALANCE_STATE_DIR={folder}")
    _, get = await serve(lab, podman, image, [f"127.0.0.1:{lab.ports.take()}"], *options)

    async def has_written():
        return Scrape(await get("/metrics")).value("state_writable") == 1

    await eventually(has_written, "the state to be written")


async def test_without_nats_it_is_healthy_and_serves_every_alerts_runbook(lab, podman, image):
    container, get = await serve(lab, podman, image, [f"127.0.0.1:{lab.ports.take()}"])
    assert podman.succeeds("healthcheck", "run", container)
    for name, rule in alerts_in(read_yaml(RULES)).items():
        assert name in await get(urlsplit(rule["annotations"]["runbook_url"]).path)


def test_the_image_holds_the_pinned_dependencies_and_no_build_tools(podman, image):
    script = (
        "import importlib.metadata as m, json; "
        "print(json.dumps({d.name.lower().replace('_', '-'): d.version for d in m.distributions()}))"
    )
    installed = json.loads(podman("run", "--rm", *LOCKED_DOWN, "--entrypoint=python", image, "-c", script))
    assert installed.pop("nats-balance-exporter")
    pinned = set((ROOT / "requirements" / "runtime.txt").read_text().split())
    assert "aiohttp" in installed
    assert {f"{name}=={version}" for name, version in installed.items()} <= pinned

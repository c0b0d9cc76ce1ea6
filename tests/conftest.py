import asyncio
import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.clock import counting_only_idle_time
from tests.support.lab import Lab
from tests.support.programs import VERSIONS, server_program
from tests.support.simulated import Simulation

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--nats-image", metavar="IMAGE", help="run the core tests in containers, such as nats:2.11"
    )
    parser.addoption(
        "--chaos-seed", type=int, default=1, help="the order and the victims of the chaos test's faults"
    )
    parser.addoption(
        "--quiet-polls",
        action="store_true",
        help="let every exporter poll quietly, however small its cluster",
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "core: runs on every nats-server version, or in containers with --nats-image"
    )
    config.addinivalue_line("markers", "slow: starts no NATS server, but is too slow for `make test-fast`")
    config.addinivalue_line("markers", "lengthy: left to `make test-long`, to keep `make test` short")
    config.addinivalue_line("markers", "hungry: a long test that keeps a core busy")
    for name in [name for name in os.environ if name.startswith("NATS_BALANCE_")]:
        del os.environ[name]
    if config.getoption("--quiet-polls"):
        os.environ["NATS_BALANCE_QUIET_POLLS"] = "always"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("core") and not metafunc.config.getoption("--nats-image"):
        metafunc.parametrize("version", VERSIONS)


@pytest.fixture
def version():
    return "newest"


@pytest.fixture
async def lab(request, tmp_path, version):
    assert request.path.parent.name not in ("unit", "shipped"), "the fast tests start no NATS server"
    image = request.config.getoption("--nats-image")
    if image and request.node.get_closest_marker("core"):
        from tests.support.containers import ContainerServer

        lab = Lab(tmp_path, image, ContainerServer)
    else:
        lab = Lab(tmp_path, server_program(version))
    async with lab.stack:
        yield lab


@pytest.fixture
async def simulate():
    """Serves a simulated fleet."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(fleet):
            simulation = Simulation(fleet)
            await stack.enter_async_context(simulation.stack)
            return await simulation.start()

        yield start


@pytest.fixture
async def idle_time():
    """For a short timeout that only the simulated servers which hang may run into."""
    with counting_only_idle_time(asyncio.get_running_loop()):
        yield

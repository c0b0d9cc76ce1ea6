import pytest

from tests.deploy.podman import private_podman


@pytest.fixture(scope="module")
def podman():
    with private_podman() as podman:
        yield podman

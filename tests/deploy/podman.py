"""Podman with a store of its own, set up to work inside a container or a sandbox too."""

import contextlib
import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from nats_balance.demo.servers import eventually
from tests.shipped.files import run
from tests.support.processes import running
from tests.support.programs import missing, need

NATS_IMAGE = "localhost/nats:local"
_STORAGE = """
[storage]
driver = "vfs"
graphroot = "{folder}/store"
runroot = "{folder}/run"
"""
_ENGINE = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
netns = "host"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{folder}/tmp"
"""


class Podman:
    def __init__(self, folder):
        self.folder, self.program = folder, need("podman")
        self.environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        for variable, text in (("CONTAINERS_STORAGE_CONF", _STORAGE), ("CONTAINERS_CONF", _ENGINE)):
            (folder / variable).write_text(text.format(folder=folder))
            self.environment[variable] = str(folder / variable)

    def __call__(self, *arguments):
        return run(self.program, *arguments, env=self.environment).strip()

    @contextlib.asynccontextmanager
    async def serving(self, log_folder):
        """Docker's API, on a socket of its own. Gives the value for DOCKER_HOST."""
        socket = self.folder / "api.sock"
        service = (self.program, "system", "service", "--time=0", f"unix://{socket}")

        async def listening():
            return socket.exists()

        with running(log_folder / "podman.log", *service, env=self.environment):
            await eventually(listening, "podman's socket")
            yield f"unix://{socket}"

    def succeeds(self, *arguments):
        return subprocess.run([self.program, *arguments], env=self.environment, check=False).returncode == 0


@contextlib.contextmanager
def private_podman():
    need("runc")
    if os.geteuid():
        missing("the container tests need root")
    # Not under pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="podman-") as folder:
        podman = Podman(Path(folder))
        try:
            yield podman
        finally:
            podman("rm", "--all", "--force", "--time=0")


def import_nats_image(podman):
    """The local nats-server and the libraries that it links to, started as the official image is."""
    server, archive = need("nats-server"), podman.folder / "nats.tar"
    # ldd fails on a static build, which needs no library.
    libraries = subprocess.run(["ldd", server], capture_output=True, text=True, check=False).stdout
    with tarfile.open(archive, "w", dereference=True) as tar:
        tar.add(server, "nats-server")
        for library in set(re.findall(r"/\S+", libraries)):
            tar.add(library)
    podman("import", '--change=ENTRYPOINT ["/nats-server"]', archive, NATS_IMAGE)

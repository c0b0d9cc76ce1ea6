"""Podman with a store of its own, set up to work inside a container or a sandbox too."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.shipped.files import run
from tests.support.programs import missing, need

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

"""`python -m tools.get NAME...` puts each named program in .tools/bin, unless it is there."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools import UnavailableError, debian, nats_release

ProbePath = Callable[[Path], None]
"""One way to put a program at the given path."""


def _link(program: str | Path, destination: Path) -> None:
    destination.unlink(missing_ok=True)
    destination.symlink_to(Path(program).absolute())


def on_path(program: str) -> ProbePath:
    def link(destination: Path) -> None:
        found = shutil.which(program)
        if not found or Path(found).absolute() == destination:
            raise UnavailableError(f"no {program} on PATH")
        _link(found, destination)

    return link


def from_debian(suite: str, package: str, program: str = "") -> ProbePath:
    return lambda to: debian.unpack(suite, package, program or package, to, to.parent.parent / "apt")


def from_release(version: str) -> ProbePath:
    releases = os.environ.get("NATS_RELEASES_URL", nats_release.RELEASES)
    return lambda to: nats_release.download(version, to, releases)


def from_conda_forge(package: str) -> ProbePath:
    def install(destination: Path) -> None:
        if not shutil.which("micromamba"):
            raise UnavailableError("no micromamba on PATH")
        root = destination.parent.parent / "conda"
        command = ["micromamba", "create", "-qy", "-r", str(root), "-p", str(root / package)]
        command += ["--override-channels", "-c", "conda-forge", package]
        program = root / package / "bin" / destination.name
        # One package can hold several programs.
        if not program.exists():
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode:
                raise UnavailableError(f"micromamba failed: {result.stderr.strip()}")
        _link(program, destination)

    return install


def ways() -> dict[str, list[ProbePath]]:
    return {
        "nats-server": [on_path("nats-server"), from_debian("sid", "nats-server"), from_release("2.12.8")],
        "nats-server-2.9": [from_debian("bookworm", "nats-server"), from_release("2.9.25")],
        "nats-server-2.10": [from_debian("trixie", "nats-server"), from_release("2.10.27")],
        # Debian has no build of these.
        "nats-server-2.11": [from_release("2.11.17")],
        "nats-server-2.12": [from_release("2.12.15")],
        "prometheus": [on_path("prometheus"), from_debian("sid", "prometheus")],
        "promtool": [on_path("promtool"), from_debian("sid", "promtool")],
        # Debian's build reads its templates from /usr/share, so it must be installed, not unpacked.
        "alertmanager": [on_path("alertmanager"), on_path("prometheus-alertmanager")],
        "amtool": [on_path("amtool"), from_debian("sid", "prometheus-alertmanager", "amtool")],
        "helm": [on_path("helm"), from_conda_forge("kubernetes-helm")],
        "kubectl": [from_conda_forge("kubernetes-client"), on_path("kubectl")],
        **{
            name: [on_path(name), from_conda_forge("kubernetes-server")]
            for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
        },
        "actionlint": [on_path("actionlint"), from_conda_forge("actionlint")],
        "etcd": [on_path("etcd"), from_conda_forge("etcd")],
        "docker-compose": [on_path("docker-compose"), from_conda_forge("docker-compose")],
    }


def get(name: str, folder: Path) -> None:
    destination = folder.absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    if name == "nats-server" and (named := os.environ.get("NATS_SERVER")):
        found = shutil.which(named)
        if not found:
            raise UnavailableError(f"NATS_SERVER names {named}, which is not a program")
        if Path(found).absolute() != destination:
            _link(found, destination)
    if destination.exists():
        return
    reasons = []
    for way in ways()[name]:
        destination.unlink(missing_ok=True)
        try:
            way(destination)
            _check_it_starts(destination)
        except UnavailableError as error:
            reasons.append(str(error))
        else:
            return
    destination.unlink(missing_ok=True)
    raise UnavailableError("; ".join(reasons))


def _check_it_starts(program: Path) -> None:
    # A build from a newer suite can need a newer C library than this machine has.
    result = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
    if "GLIBC" in result.stderr or "shared libraries" in result.stderr:
        raise UnavailableError(f"that build does not run here: {result.stderr.strip()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=list(ways()), metavar="NAME")
    parser.add_argument("--into", type=Path, default=Path(".tools/bin"))
    parser.add_argument("--optional", action="store_true", help="only warn of a missing program")
    arguments = parser.parse_args()
    for name in arguments.names:
        try:
            get(name, arguments.into)
        except UnavailableError as error:
            print(f"cannot get {name}: {error}", file=sys.stderr)
            if not arguments.optional:
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

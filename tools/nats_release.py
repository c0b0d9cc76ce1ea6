"""Downloads an official nats-server release and checks it against the published checksums."""

import hashlib
import io
import platform
import tarfile
import urllib.request
from pathlib import Path

from tools import UnavailableError

RELEASES = "https://github.com/nats-io/nats-server/releases/download"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm7", "i686": "386"}


def archive_name(version: str) -> str:
    machine = platform.machine().lower()
    system = platform.system().lower()
    return f"nats-server-v{version}-{system}-{_ARCHITECTURES.get(machine, machine)}.tar.gz"


def download(version: str, destination: Path, releases: str = RELEASES) -> None:
    name = archive_name(version)
    sums = _get(f"{releases}/v{version}/SHA256SUMS").decode(errors="replace")
    published = [line.split()[0] for line in sums.splitlines() if line.split()[1:] == [name]]
    if not published:
        raise UnavailableError(f"release {version} publishes no checksum for {name}")
    archive = _get(f"{releases}/v{version}/{name}")
    if hashlib.sha256(archive).hexdigest() != published[0]:
        raise UnavailableError(f"{name} does not match its published checksum")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if Path(member.name).name == "nats-server" and (program := tar.extractfile(member)):
                partial = destination.with_name(destination.name + ".part")
                partial.write_bytes(program.read())
                partial.chmod(0o755)
                partial.replace(destination)
                return
    raise UnavailableError(f"{name} holds no nats-server")


def _get(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return bytes(response.read())
    except OSError as error:
        raise UnavailableError(f"cannot download {url}: {error}") from error

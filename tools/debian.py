"""Unpacks programs from any Debian suite without touching the system's apt state."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tools import UnavailableError

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def unpack(suite: str, package: str, program: str, destination: Path, cache: Path) -> None:
    """Copy `program` out of the suite's `package` to `destination`."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb") and KEYRING.exists()):
        raise UnavailableError("this machine has no apt with Debian's keyring")
    apt = _private_apt(suite, cache / suite)
    _run([*apt, "update"])
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        _run([*apt, "download", package], cwd=scratch)
        (archive,) = Path(scratch).glob("*.deb")
        _run(["dpkg-deb", "-x", str(archive), scratch])
        found = [path for path in Path(scratch).glob(f"usr/*bin/{program}") if path.is_file()]
        if not found:
            raise UnavailableError(f"{package} from {suite} holds no {program}")
        shutil.move(found[0], destination)


def mirror() -> str:
    """The Debian mirror in the machine's own sources."""
    listing = _run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
    for uri in listing.split():
        if uri.rstrip("/").endswith("/debian"):
            return uri
    raise UnavailableError("this machine's apt sources name no Debian mirror")


def _private_apt(suite: str, root: Path) -> list[str]:
    for folder in ("lists/partial", "cache/archives/partial", "parts"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "status").touch()
    (root / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n")
    options = {
        "Dir::Etc::SourceList": root / "sources.list",
        "Dir::Etc::SourceParts": root / "parts",
        "Dir::State::Lists": root / "lists",
        "Dir::State::status": root / "status",
        "Dir::Cache": root / "cache",
        "Acquire::Languages": "none",
        "APT::Update::Error-Mode": "any",
    }
    return ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]


def _run(command: list[str], cwd: str | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UnavailableError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout

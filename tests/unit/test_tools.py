"""Getting nats-server, and the files that are made from the code."""

import functools
import hashlib
import http.server
import io
import re
import subprocess
import tarfile
import threading

import pytest

from nats_balance.config.loader import ConfigInputs
from nats_balance.config.schema import Config
from tests.support.programs import ROOT
from tools import UnavailableError, generate, get, nats_release

PROGRAM = b"#!/bin/sh\necho released\n"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A file server laid out like the official releases, on a machine with neither nats-server nor apt."""
    folder = tmp_path / "site" / "v2.12.8"
    folder.mkdir(parents=True)
    archive = folder / nats_release.archive_name("2.12.8")
    with tarfile.open(archive, "w:gz") as tar:
        member = tarfile.TarInfo("nats-server-v2.12.8/nats-server")
        member.size = len(PROGRAM)
        tar.addfile(member, io.BytesIO(PROGRAM))
    (folder / "SHA256SUMS").write_text(
        f"{'0' * 64}  other.zip\n{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n"
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("NATS_RELEASES_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PATH", str(tmp_path / "path"))
        monkeypatch.delenv("NATS_SERVER", raising=False)
        yield archive
        server.shutdown()


def fetched(folder):
    get.get("nats-server", folder)
    return subprocess.run([folder / "nats-server"], capture_output=True, text=True, check=True).stdout.strip()


def test_a_named_server_comes_first_then_path_then_the_release(release, tmp_path, monkeypatch):
    assert fetched(tmp_path / "one") == "released"
    for origin in ("path", "named"):
        program = tmp_path / origin / "nats-server"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\necho {origin}\n")
        program.chmod(0o755)
    assert fetched(tmp_path / "two") == "path"
    monkeypatch.setenv("NATS_SERVER", str(program))
    assert fetched(tmp_path / "two") == "named"


def test_a_release_that_fails_its_checksum_is_refused(release, tmp_path):
    release.write_bytes(release.read_bytes() + b"\0")
    with pytest.raises(UnavailableError, match="does not match its published checksum"):
        fetched(tmp_path / "bin")
    assert not list((tmp_path / "bin").iterdir())


@pytest.mark.parametrize("name", generate.FILES)
def test_generated_files_are_current(name):
    assert (ROOT / name).read_text() == generate.content(name), "run `make generate`"


def test_the_example_config_shows_the_defaults(tmp_path):
    example = ROOT / "nats-balance.example.yaml"
    uncommented = tmp_path / "all.yaml"
    uncommented.write_text(re.sub(r"(?m)^( *)#(\w+:)", r"\1\2", example.read_text()))
    assert "    min_bytes: 1GiB" in uncommented.read_text()
    assert ConfigInputs(example).load() == ConfigInputs(uncommented).load() == Config()


def test_links_in_the_docs_lead_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    links = [
        (page, *link) for page in pages for link in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())
    ]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors(target), (page.name, path, anchor)

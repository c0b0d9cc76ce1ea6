"""Finds the outside programs that tests run."""

import os
import platform
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSIONS = {"2.9": "nats-server-2.9", "2.10": "nats-server-2.10", "newest": "nats-server"}
"""Those that Debian builds."""

both_versions = pytest.mark.parametrize("version", ["2.10", "newest"])
both_versions_in_full = pytest.mark.parametrize(
    "version", [pytest.param("2.10", marks=pytest.mark.lengthy), "newest"]
)
"""`make test` runs only the newest."""


def missing(reason, only_on_x86=False):
    """Skip, except in CI on a machine where the tool can be had."""
    if os.environ.get("CI") and not (only_on_x86 and platform.machine() != "x86_64"):
        pytest.fail(f"{reason}, and CI must not skip this test")
    pytest.skip(reason)


def need(name, only_on_x86=False):
    """The path of a program from .tools/bin or PATH."""
    return _find(name) or missing(f"{name} is not installed", only_on_x86)


def server_program(version):
    """The middle versions come only as official releases, which not every machine can download."""
    if version in VERSIONS:
        return need(VERSIONS[version])
    return _find(f"nats-server-{version}") or pytest.skip(f"nats-server {version} is not installed")


def _find(name):
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}")
    return Path(found) if found else None

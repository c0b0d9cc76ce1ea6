"""Finds the outside programs that tests run."""

import os
import platform
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason, only_on_x86=False):
    """Skip, except in CI on a machine where the tool can be had."""
    if os.environ.get("CI") and not (only_on_x86 and platform.machine() != "x86_64"):
        pytest.fail(f"{reason}, and CI must not skip this test")
    pytest.skip(reason)


def need(name, only_on_x86=False):
    """The path of a program from .tools/bin or PATH."""
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}")
    return Path(found) if found else missing(f"{name} is not installed", only_on_x86)

"""The systemd units and the GitHub workflow, under their own linters."""

import re
import sys
from pathlib import Path

import pytest

from tests.shipped.files import run
from tests.support.programs import ROOT, need

UNITS = ROOT / "systemd"
WORKFLOW = ROOT / ".github" / "workflows" / "ci.yaml"
MAKEFILE = (ROOT / "Makefile").read_text()
TARGETS = set(re.findall(r"(?m)^([a-z-]+):", MAKEFILE))


@pytest.mark.parametrize("service", ["nats-balance.service", "nats-balance-apply.service"])
def test_systemd_accepts_the_units_and_rates_each_service_as_confined(tmp_path, service):
    for unit in UNITS.iterdir():
        text = unit.read_text().replace("/opt/nats-balance/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    analyze, installed = need("systemd-analyze"), tmp_path / service

    # Without that flag, a misspelt setting is only a warning.
    run(analyze, "verify", "--recursive-errors=no", installed, *tmp_path.glob("*.timer"))
    rating = run(analyze, "security", "--offline=true", "--no-pager", installed)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", rating)[1]) < 2


def test_actionlint_accepts_the_workflow_and_its_targets_exist():
    assert run(need("actionlint", only_on_x86=True), WORKFLOW) == ""
    scripts = WORKFLOW.read_text() + (ROOT / ".ci" / "run").read_text()
    targets = set(" ".join(re.findall(r"(?m)(?:^|run: )make ([a-z -]+)", scripts)).split())
    assert {"lint", "test", "test-all", "dist"} <= targets <= TARGETS


def test_test_all_reaches_every_tier():
    tiers = {target for target in TARGETS if target.startswith("test")} - {"test-all"}
    assert set(re.findall(r"\$\(MAKE\) ([a-z-]+)", MAKEFILE)) == tiers

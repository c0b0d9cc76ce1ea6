"""The systemd unit and the GitHub workflow, under their own linters."""

import re
import sys
from pathlib import Path

from tests.shipped.files import run
from tests.support.programs import ROOT, need

UNIT = ROOT / "systemd" / "nats-balance.service"
WORKFLOW = ROOT / ".github" / "workflows" / "ci.yaml"
MAKEFILE = (ROOT / "Makefile").read_text()
TARGETS = set(re.findall(r"(?m)^([a-z-]+):", MAKEFILE))


def test_systemd_accepts_the_unit_and_rates_it_as_confined(tmp_path):
    installed = tmp_path / UNIT.name
    installed.write_text(UNIT.read_text().replace("/opt/nats-balance/bin", str(Path(sys.executable).parent)))
    analyze = need("systemd-analyze")

    # Without that flag, a misspelt setting is only a warning.
    run(analyze, "verify", "--recursive-errors=no", installed)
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

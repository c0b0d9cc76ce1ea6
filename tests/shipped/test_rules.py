import re

import pytest

from nats_balance.checks.assessment import CHECKS
from nats_balance.metrics.exposition import DOCUMENTED
from nats_balance.metrics.family import PREFIX
from tests.shipped.files import CASES, RULES, alerts_in, labels_of, read_yaml, rules_in, run
from tests.support.programs import need

DOCUMENT = read_yaml(RULES)
ALERTS = alerts_in(DOCUMENT)


def test_promtool_accepts_the_rules():
    assert "SUCCESS" in run(need("promtool"), "check", "rules", "--lint=all", "--lint-fatal", RULES)


@pytest.mark.slow
def test_promtool_cases_pass():
    files = sorted(CASES.glob("*.yaml"))
    assert run(need("promtool"), "test", "rules", *files).count("SUCCESS") == len(files)


def test_every_alert_has_a_firing_case_and_a_quiet_one():
    expectations = [
        expectation
        for file in CASES.glob("*.yaml")
        for case in read_yaml(file)["tests"]
        for expectation in case.get("alert_rule_test", [])
    ]
    assert {e["alertname"] for e in expectations if e["exp_alerts"]} == set(ALERTS)
    assert {e["alertname"] for e in expectations if not e["exp_alerts"]} == set(ALERTS)


@pytest.mark.parametrize("check", [check.id for check in CHECKS])
def test_every_check_has_its_rule_and_its_cases(check):
    own = [rule for rule in ALERTS.values() if labels_of(rule).get("check") == check]
    assert own, f"alerts/rules.yaml has no alert for {check}"
    assert all(rule["annotations"]["runbook_url"].endswith(f"/{check}") for rule in own)
    assert (CASES / f"{check}.yaml").exists()


def test_rules_read_only_series_and_checks_that_exist():
    known = {PREFIX + family.name for families in DOCUMENTED.values() for family in families} | {
        "up",
        "ALERTS",
    }
    # These carry their own last value forward, so they are read before they are written.
    known |= {
        "system:nats_balance_finding:max",
        "sole_cluster:nats_balance_server_up:group",
        "domain:nats_balance_blind:bool",
        "domain:nats_balance_meta_peers_after_unseen_fall:max",
    }
    for rule in rules_in(DOCUMENT):
        assert set(re.findall(r"([\w:]+)\{", rule["expr"])) <= known, rule
        assert set(re.findall(r'check!?="(\w+)"', rule["expr"])) <= {check.id for check in CHECKS}
        known.add(rule.get("record"))


def test_every_selector_has_a_job_matcher_for_the_chart_to_narrow():
    for rule in rules_in(DOCUMENT):
        rest = re.sub(r'[\w:]+\{(job!=""|job=~"\.\*nats-balance\.\*(-guard)?")', "", rule["expr"])
        assert not re.search(r"nats_balance_|\bup\b|\{", rest), rule


def test_the_alerts_of_a_check_with_a_figure_quote_it():
    with_figure = {check.id for check in CHECKS if check.value_is}
    for name, rule in ALERTS.items():
        if check := labels_of(rule).get("check"):
            quotes_it = "$value" in " ".join(rule["annotations"].values())
            assert quotes_it == ("valued:" in rule["expr"]) == (check in with_figure), name

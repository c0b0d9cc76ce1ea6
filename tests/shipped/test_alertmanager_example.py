import re

from tests.shipped.files import ALERTMANAGER, RULES, alerts_in, labels_of, read_yaml, seconds

ALERTS = alerts_in(read_yaml(RULES))


def test_the_example_names_only_alerts_and_checks_that_exist():
    text = ALERTMANAGER.read_text()
    assert set(re.findall(r"\bNats\w+", text)) <= set(ALERTS)
    checks = {check for names in re.findall(r'check=~"(.*?)"', text) for check in names.split("|")}
    assert checks
    assert checks <= set(re.findall(r'check="(\w+)"', RULES.read_text()))


def matching(matchers):
    ((label, pattern),) = [re.fullmatch(r'(\w+)=~?"(.*)"', matcher).groups() for matcher in matchers]
    found = [rule for rule in ALERTS.values() if re.fullmatch(pattern, labels_of(rule).get(label, ""))]
    assert found
    return found


def test_no_inhibited_alert_outlives_its_cause_and_so_is_sent_after_the_recovery():
    for inhibition in read_yaml(ALERTMANAGER)["inhibit_rules"]:
        sources, targets = (
            [seconds(rule["keep_firing_for"]) for rule in matching(inhibition[side])]
            for side in ("source_matchers", "target_matchers")
        )
        assert min(sources) >= max(targets), inhibition

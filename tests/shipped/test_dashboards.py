import itertools
import json
import re

import jsonschema
import pytest

from tests.shipped.files import DASHBOARDS, RULES, dashboards, outside_schema, panels_of
from tools.dashboards import render
from tools.dashboards.queries import COPY_LABELS

each_dashboard = pytest.mark.parametrize("dashboard", dashboards().values(), ids=dashboards())


def test_the_committed_files_are_what_the_generator_writes():
    assert {file.name: file.read_text() for file in DASHBOARDS.glob("*.json")} == render(), "make generate"


def test_uids_stay_because_links_and_bookmarks_hold_them():
    assert {dashboard["uid"] for dashboard in dashboards().values()} == {
        "nats-balance-overview",
        "nats-balance-balance",
        "nats-balance-raft",
    }


def validate(value, name, definition):
    schema = json.loads(outside_schema(f"{name}.schema.json").read_text())
    if name == "dashboard":
        # The schema has "object" for these, where Grafana takes any value, such as a column's name or a unit.
        for holder, field in (("MatcherConfig", "options"), ("DynamicConfigValue", "value")):
            schema["definitions"][holder]["properties"][field] = {}
    jsonschema.Draft7Validator(schema | {"$ref": f"#/definitions/{definition}"}).validate(value)


@each_dashboard
def test_it_passes_grafanas_schemas(dashboard):
    validate(dashboard, "dashboard", "Dashboard")
    for panel in panels_of(dashboard):
        if panel["type"] in ("stat", "timeseries"):
            validate(panel["options"], panel["type"], "Options")
        if panel["type"] == "timeseries":
            validate(panel["fieldConfig"]["defaults"]["custom"], "timeseries", "FieldConfig")


@each_dashboard
def test_panels_fit_the_grid_and_do_not_overlap(dashboard):
    cells = [
        cell
        for box in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]
    assert len(cells) == len(set(cells))
    assert {x for x, _ in cells} == set(range(24))
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])


@each_dashboard
def test_panels_are_core_ones_with_descriptions_units_and_legends(dashboard):
    for panel in panels_of(dashboard):
        assert panel["type"] in ("stat", "timeseries", "table", "state-timeline")
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["type"] == "table" or all(target["legendFormat"] for target in panel["targets"])
        assert panel["type"] != "timeseries" or panel["options"]["legend"]["showLegend"]


@each_dashboard
def test_a_missing_number_is_unknown_and_neither_green_nor_an_old_one(dashboard):
    for panel in panels_of(dashboard):
        defaults = panel["fieldConfig"]["defaults"]
        assert defaults["thresholds"]["steps"][0] == {"value": None, "color": "purple"}
        if panel["type"] == "stat":
            assert defaults["noValue"] == "UNKNOWN"
            assert all(target["instant"] and not target["range"] for target in panel["targets"])


@each_dashboard
def test_it_needs_no_editing_to_find_its_data_source(dashboard):
    text = json.dumps(dashboard)
    assert set(re.findall(r'"datasource": (\{.*?"\})', text)) == {
        '{"type": "prometheus", "uid": "${datasource}"}'
    }
    variables = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?(\w+)", text)) - {"__all", "__interval"} == variables
    assert "__inputs" not in dashboard
    assert dashboard.get("id") is None


def test_dashboards_and_rules_agree_on_which_labels_mark_a_copy():
    merges = re.findall(r"without \((instance.*?)\)", RULES.read_text())
    assert merges
    assert [labels for labels in merges if not labels.startswith(COPY_LABELS)] == []


@each_dashboard
def test_a_tables_unit_is_on_its_value_column_alone(dashboard):
    for panel in panels_of(dashboard):
        if panel["type"] == "table":
            values = list(panel["transformations"][1]["options"]["renameByName"].values())
            overrides = panel["fieldConfig"].get("overrides", [])
            assert panel["fieldConfig"]["defaults"]["unit"] == "string"
            assert [override["matcher"]["options"] for override in overrides] == values


@each_dashboard
def test_links_are_in_the_toolbar_and_the_default_data_source_is_chosen(dashboard):
    assert [link.get("placement") for link in dashboard["links"]] == [None]
    assert dashboard["templating"]["list"][0]["current"]["value"] == "default"


@each_dashboard
def test_no_threshold_line_is_green_and_no_timeline_skips_samples(dashboard):
    for panel in panels_of(dashboard):
        if panel["type"] == "timeseries":
            assert "green" not in str(panel["fieldConfig"]["defaults"]["thresholds"]), panel["title"]
        if panel["type"] == "state-timeline":
            assert "[$__interval]" in panel["targets"][0]["expr"], panel["title"]


def test_the_overview_answers_on_one_screen_with_stalls_beside_elections():
    overview = next(each for each in dashboards().values() if each["uid"] == "nats-balance-overview")
    boxes = {panel["title"]: panel["gridPos"] for panel in overview["panels"]}
    # A row of the grid takes 38 pixels, so this fits a laptop's screen.
    assert boxes["History"]["y"] <= 16
    elections = boxes["Elections"]
    assert boxes["Stalls"] == elections | {"x": elections["x"] + elections["w"]}

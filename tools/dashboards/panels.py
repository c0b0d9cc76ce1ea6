"""The kinds of panel, styled alike. In each, a missing value reads as unknown and is never green."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from nats_balance.checks.model import STATUSES
from nats_balance.config.checks import Checks

Panel = stat.Panel | timeseries.Panel | statetimeline.Panel | table.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, statetimeline.Panel, table.Panel)
Steps = Mapping[float, str]
"""The colour from each value upwards."""
Words = Mapping[int, tuple[str, str]]
"""The text and colour of each value."""

DATASOURCE = styles.DataSourceRef("prometheus", "${datasource}")
SERVER = "{{nats_cluster}} {{server_name}}"
DEFAULTS = Checks()
FILL: Steps = {
    0: "green",
    DEFAULTS.storage_pressure.warning: "orange",
    DEFAULTS.storage_pressure.critical: "red",
}
LEADER_LIMITS: Steps = {DEFAULTS.leader_imbalance.low: "orange", DEFAULTS.leader_imbalance.high: "orange"}
ANSWERS: Words = {0: ("NO ANSWER", "orange"), 1: ("UP", "green")}
TOLERANCE: Steps = {0: "red", 1: "green"}
_TEN_YEARS = 10 * 365 * 86400
_STATUS_COLOURS = {"ok": "green", "info": "blue", "unknown": "purple", "warning": "orange", "critical": "red"}
STATUS: Words = {rank: (status.upper(), _STATUS_COLOURS[status]) for rank, status in enumerate(STATUSES)}


def number(
    title: str,
    description: str,
    query: str,
    *,
    legend: str = "{{domain}}",
    unit: str = "none",
    steps: Steps | None = None,
    words: Words | None = None,
) -> stat.Panel:
    """The value now. An instant query, so that an old value never stands in for a missing one."""
    return (
        _described(stat.Panel(), title, description, unit, steps)
        .with_target(_query(query).legend_format(legend).instant())
        .mappings(_mappings(words or {}))
        .no_value("UNKNOWN")
        .reduce_options(common.ReduceDataOptions().calcs(["last"]).values(False))
        .color_mode(styles.BigValueColorMode.BACKGROUND)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .height(4)
    )


def graph(
    title: str,
    description: str,
    queries: Mapping[str, str],
    *,
    unit: str = "none",
    steps: Steps | None = None,
) -> timeseries.Panel:
    """`queries` are by legend. Each step above zero is a line, in the colour of the status beyond it."""
    steps = {value: colour for value, colour in (steps or {}).items() if value}
    lines = styles.GraphThresholdsStyleMode.DASHED if steps else styles.GraphThresholdsStyleMode.OFF
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    )
    panel = (
        _described(timeseries.Panel(), title, description, unit, steps)
        .color_scheme(FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .thresholds_style(common.GraphThresholdsStyleConfig().mode(lines))
        .legend(legend)
        .tooltip(tooltip)
        .line_interpolation(styles.LineInterpolation.STEP_AFTER)
        .span_nulls(False)
        .min(0)
        .height(8)
    )
    for ref, (name, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(query, ref).legend_format(name).range())
    return panel


def timeline(title: str, description: str, query: str, legend: str, words: Words) -> statetimeline.Panel:
    return (
        _described(statetimeline.Panel(), title, description, "none", None)
        # With colours by threshold, this panel would merge the values and ignore their words.
        .color_scheme(FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("purple"))
        .with_target(_query(query).legend_format(legend).range())
        .mappings([_value_map(words)])
        .merge_values(True)
        .legend(common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM))
        .height(8)
    )


def listing(
    title: str,
    description: str,
    query: str,
    columns: Sequence[str],
    *,
    value: str = "",
    unit: str = "none",
    empty: str = "Unknown",
) -> table.Panel:
    """A row for each series now, with the labels in `columns`. With `value`, that too, highest first."""
    shown = [*columns, "Value"] if value else list(columns)
    arrangement = {
        "indexByName": {name: index for index, name in enumerate(shown)},
        "renameByName": {"Value": value} if value else {},
    }
    panel = (
        # Any other unit would turn a stream named 20240101 into a number.
        _described(table.Panel(), title, description, "string", None)
        .with_target(_query(query).format(PromQueryFormat.TABLE).instant())
        .with_transformation(_transformation("filterFieldsByName", {"include": {"names": shown}}))
        .with_transformation(_transformation("organize", arrangement))
        .show_header(True)
        .no_value(empty)
        .height(8)
    )
    if value:
        panel.override_by_name(value, [model.DynamicConfigValue("unit", unit)])
        panel.sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
    return panel


def countdown(title: str, description: str, query: str, columns: Sequence[str]) -> table.Panel:
    """A listing of seconds that are left, the fewest first."""
    value = "time left"
    never = model.DashboardRangeMapOptions(_TEN_YEARS, None, model.ValueMappingResult("not filling"))
    panel = listing(title, description, query, columns, value=value, unit="s", empty="-")
    panel.build().field_config.overrides[0].properties.append(
        model.DynamicConfigValue("mappings", [model.RangeMap(never)])
    )
    return panel.sort_by([common.TableSortByFieldState().display_name(value).desc(False)])


def _described(panel: P, title: str, description: str, unit: str, steps: Steps | None) -> P:
    # Grafana paints "no data" in the base colour.
    colours = [model.Threshold(None, "purple")]
    colours += [model.Threshold(value, colour) for value, colour in (steps or {0: "blue"}).items()]
    thresholds = ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(colours)
    return (
        panel.title(title).description(description).datasource(DATASOURCE).unit(unit).thresholds(thresholds)
    )


def _query(expression: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expression).ref_id(ref)


def _transformation(name: str, options: object) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=options)


def _value_map(words: Words) -> model.ValueMap:
    return model.ValueMap(
        {str(value): model.ValueMappingResult(text, colour) for value, (text, colour) in words.items()}
    )


def _mappings(words: Words) -> list[model.ValueMapping]:
    unknown = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult("UNKNOWN", "purple")
    )
    return [*([_value_map(words)] if words else []), model.SpecialValueMap(unknown)]

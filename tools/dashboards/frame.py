"""What the dashboards share: variables, links and the grid."""

from collections.abc import Iterator, Sequence
from itertools import count

from grafana_foundation_sdk.builders.dashboard import (
    Dashboard,
    DashboardLink,
    DatasourceVariable,
    QueryVariable,
    Row,
)
from grafana_foundation_sdk.models import dashboard as model

from tools.dashboards.panels import DATASOURCE, Panel
from tools.dashboards.queries import SYSTEM_LABELS

_TAG = "nats-balance"
_COLUMNS = 24


def frame(name: str, title: str, description: str, *lines: str | Sequence[Panel]) -> Dashboard:
    """A line is a heading, or panels that share the width equally."""
    siblings = (
        DashboardLink("NATS JetStream")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags([_TAG])
        .include_vars(True)
        .keep_time(True)
    )
    # The builder's default puts the links in a menu that recent versions of Grafana hide.
    siblings.build().placement = None
    dashboard = (
        Dashboard(f"NATS JetStream / {title}")
        .uid(f"{_TAG}-{name}")
        .description(description)
        .tags([_TAG, "nats"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings)
        .variables(list(_variables()))
    )
    ids = count(1)
    for line in lines:
        if isinstance(line, str):
            dashboard.with_row(Row(line).id(next(ids)))
        else:
            for panel in line:
                dashboard.with_panel(panel.id(next(ids)).span(_COLUMNS // len(line)))
    return dashboard


def _variables() -> Iterator[DatasourceVariable | QueryVariable]:
    yield (
        DatasourceVariable("datasource")
        .label("Data source")
        .type("prometheus")
        .current(model.VariableOption(True, "default", "default"))
    )
    chosen: list[str] = []
    for label, title in SYSTEM_LABELS.items():
        yield (
            _values_of(label, "build_info", chosen)
            .label(title)
            .description(f"Prometheus's {label} label. Empty if your series have none.")
        )
        chosen.append(f'{label}="${label}"')
    yield (
        _values_of("nats_cluster", "server_up", chosen)
        .label("NATS cluster")
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(True, "All", "$__all"))
    )


def _values_of(label: str, metric: str, matchers: Sequence[str]) -> QueryVariable:
    series = f"nats_balance_{metric}" + (f"{{{', '.join(matchers)}}}" if matchers else "")
    return (
        QueryVariable(label)
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )

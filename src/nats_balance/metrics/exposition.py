"""Renders every family in Prometheus's text format."""

from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest

from nats_balance.common.failures import Failures
from nats_balance.metrics import (
    capacity,
    exporter,
    groups,
    load,
    losses,
    servers,
    strain,
    verdicts,
    verification,
)
from nats_balance.metrics.family import PREFIX, Family, MetricInputs

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECTIONS = {
    "Servers": servers.FAMILIES,
    "Load": load.FAMILIES,
    "Stalls and backlogs": strain.FAMILIES,
    "Room and moves": capacity.FAMILIES,
    "Groups, meta and elections": groups.FAMILIES,
    "What a loss would stop": losses.FAMILIES,
    "Verification": verification.FAMILIES,
    "Verdicts": verdicts.FAMILIES,
    "The exporter": exporter.FAMILIES,
}
_PROCESS = ProcessCollector(registry=None)


@dataclass(frozen=True)
class _Collector:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def render(inputs: MetricInputs, failures: Failures) -> bytes:
    metrics = []
    for families in SECTIONS.values():
        for family in families:
            with failures.contained(f"metric {family.name}"):
                metrics.append(_metric(family, inputs))
    with failures.contained("process metrics"):
        metrics += _PROCESS.collect()
    return generate_latest(_Collector([metric for metric in metrics if metric.samples]))


def _metric(family: Family, inputs: MetricInputs) -> Metric:
    name = PREFIX + family.name
    metric = Metric(name.removesuffix("_total"), family.help, family.type)
    # Through a dict, because one repeated series would spoil the whole scrape.
    for values, value in dict(family.samples(inputs)).items():
        if value is not None:
            labels = {
                label: text for label, text in zip(family.labels, values, strict=True) if text is not None
            }
            metric.add_sample(name, labels, float(value))
    return metric

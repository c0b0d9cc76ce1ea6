"""Renders every family in Prometheus's text format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest

from nats_balance.common.failures import Failures
from nats_balance.metrics import (
    capacity,
    exporter,
    groups,
    guard,
    load,
    losses,
    servers,
    strain,
    verdicts,
    verification,
)
from nats_balance.metrics.family import PREFIX, Description, MetricInputs, Sample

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
DOCUMENTED: Mapping[str, Sequence[Description]] = {**SECTIONS, "The guard": guard.FAMILIES}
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
                metrics.append(_metric(family, family.samples(inputs)))
    with failures.contained("process metrics"):
        metrics += _PROCESS.collect()
    return generate_latest(_Collector([metric for metric in metrics if metric.samples]))


def render_samples(samples: Mapping[Description, Iterable[Sample]]) -> bytes:
    metrics = [*(_metric(family, own) for family, own in samples.items()), *_PROCESS.collect()]
    return generate_latest(_Collector([metric for metric in metrics if metric.samples]))


def _metric(family: Description, samples: Iterable[Sample]) -> Metric:
    name = PREFIX + family.name
    metric = Metric(name.removesuffix("_total"), family.help, family.type)
    # Through a dict, because one repeated series would spoil the whole scrape.
    for values, value in dict(samples).items():
        if value is not None:
            labels = {
                label: text for label, text in zip(family.labels, values, strict=True) if text is not None
            }
            metric.add_sample(name, labels, float(value))
    return metric

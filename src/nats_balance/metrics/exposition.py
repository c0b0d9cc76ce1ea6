"""Renders every family in Prometheus's text format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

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
    texts = []
    for families in SECTIONS.values():
        for family in families:
            with failures.contained(f"metric {family.name}"):
                texts.append(_text_of(family, tuple(family.samples(inputs))))
    with failures.contained("process metrics"):
        texts.append(generate_latest(_PROCESS))
    return b"".join(texts)


def render_samples(samples: Mapping[Description, Iterable[Sample]]) -> bytes:
    texts = [_text_of(family, tuple(own)) for family, own in samples.items()]
    return b"".join((*texts, generate_latest(_PROCESS)))


@lru_cache(maxsize=128)  # Most families do not change between polls.
def _text_of(family: Description, samples: tuple[Sample, ...]) -> bytes:
    metric = _metric(family, samples)
    return generate_latest(_Collector([metric])) if metric.samples else b""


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

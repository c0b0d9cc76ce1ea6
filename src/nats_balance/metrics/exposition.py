"""Renders every family in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest

from nats_balance.metrics import exporter, groups, losses, servers, verdicts
from nats_balance.metrics.family import PREFIX, Scene

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECTIONS = {
    "Servers": servers.FAMILIES,
    "Groups, meta and elections": groups.FAMILIES,
    "What a loss would stop": losses.FAMILIES,
    "Verdicts": verdicts.FAMILIES,
    "The exporter": exporter.FAMILIES,
}


@dataclass(frozen=True)
class _Collector:
    scene: Scene

    def collect(self) -> Iterator[Metric]:
        for family in (family for families in SECTIONS.values() for family in families):
            name = PREFIX + family.name
            metric = Metric(name.removesuffix("_total"), family.help, family.type)
            # Through a dict, because one repeated series would spoil the whole scrape.
            for values, value in dict(family.samples(self.scene)).items():
                if value is not None:
                    labels = {
                        label: text
                        for label, text in zip(family.labels, values, strict=True)
                        if text is not None
                    }
                    metric.add_sample(name, labels, float(value))
            if metric.samples:
                yield metric


def render(scene: Scene) -> bytes:
    return generate_latest(_Collector(scene))

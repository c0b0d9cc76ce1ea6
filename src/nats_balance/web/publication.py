"""Everything that one poll puts on the web, rendered once."""

import gzip
from dataclasses import dataclass

import msgspec

from nats_balance.metrics.exposition import render
from nats_balance.metrics.family import Scene
from nats_balance.report.model import Report


@dataclass(frozen=True)
class Publication:
    report: Report
    metrics: bytes
    metrics_gzip: bytes
    report_json: bytes


def publish(scene: Scene, report: Report) -> Publication:
    metrics = render(scene)
    return Publication(report, metrics, gzip.compress(metrics, 1), msgspec.json.encode(report))

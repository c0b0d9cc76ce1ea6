"""Everything that one poll puts on the web, rendered once."""

import gzip
from dataclasses import dataclass
from functools import cached_property

import msgspec

from nats_balance.metrics.exposition import render
from nats_balance.metrics.family import Scene
from nats_balance.report.model import Report
from nats_balance.web.page import render_page


@dataclass(frozen=True)
class Publication:
    report: Report
    metrics: bytes
    metrics_gzip: bytes
    report_json: bytes
    polled_at: float
    """On the monotonic clock, so that a jump of the wall clock does not change the age."""

    @cached_property
    def page(self) -> str:
        """Rendered at the first request, because most polls have no visitor."""
        return render_page(self.report)


def publish(scene: Scene, report: Report, polled_at: float) -> Publication:
    metrics = render(scene)
    return Publication(report, metrics, gzip.compress(metrics, 1), msgspec.json.encode(report), polled_at)

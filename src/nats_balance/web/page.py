"""Renders the pages."""

import base64
import hashlib
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

import jinja2
from markupsafe import Markup

from nats_balance import __version__
from nats_balance.checks.assessment import CHECKS
from nats_balance.common import text
from nats_balance.common.shell import command
from nats_balance.report import wording
from nats_balance.report.model import ServerRow
from nats_balance.report.paragraphs import causes_first, paragraphs
from nats_balance.report.root_causes import causes_of, urgent_and_other
from nats_balance.report.runbooks import PLACEHOLDERS, runbook_texts, runbook_titles
from nats_balance.web.links import Links
from nats_balance.web.publication import Publication

_HERE = Path(__file__).parent
_STYLE, _SCRIPT = (
    (_HERE / "templates" / name).read_text(encoding="utf-8") for name in ("style.css", "refresh.js")
)
_SHOWN_IN_BARS = {check.id for check in CHECKS if check.marks_bars}


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_hash(_STYLE)}; script-src {_hash(_SCRIPT)}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
)


def _visible(value: object) -> object:
    return text.printable(value) if type(value) is str else value


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "style": Markup(_STYLE),
    "script": Markup(_SCRIPT),
    "version": __version__,
    "wording": wording,
    "paragraphs": paragraphs,
    "causes_first": causes_first,
    "count": text.count,
    "command": command,
    "titles": {check.id: check.title for check in CHECKS},
}
_templates.filters |= {
    "size": text.size,
    "span": text.span,
    "led_rate": lambda row: sum(kind.message_rate or 0 for kind in row.kinds.values()),
    "rate": lambda rate: "?" if rate is None else text.per_second(rate),
    "number": "{:,}".format,
    "percent": "{:.0%}".format,
}


def render(
    template: str, publication: Publication, root: str, age: float, values: Mapping[str, object]
) -> str:
    """`root` leads from this page to the status page, and `age` is that of the data."""
    # Jinja leaves its values in a cycle, which must not keep a whole poll in memory.
    return _templates.get_template(template).render(
        report=publication.report,
        links=Links(root, weakref.proxy(publication.catalog)),
        age=max(0, round(age)),
        **values,
    )


def status_values(publication: Publication) -> dict[str, object]:
    report = publication.report
    findings = [f for check in report.checks if check.id in _SHOWN_IN_BARS for f in check.findings]
    urgent, other = urgent_and_other(causes_of(report))
    return {
        "urgent": urgent,
        "other": other,
        "is_total_outage": publication.assessment.nothing_answers,
        "clusters": _by_cluster(report.servers),
        "flagged": {
            (f.nats_cluster, f.server_name, f.kind or f.storage or "load")
            for f in findings
            if f.severity != "info"
        },
    }


def _by_cluster(servers: Sequence[ServerRow]) -> list[tuple[str, list[ServerRow], float]]:
    """Title, servers, and the share that fills a leader bar."""
    ordered = sorted(
        servers, key=lambda row: (row.domain, not row.cluster, row.cluster, not row.zone, row.zone)
    )
    clusters = [
        (key, list(rows)) for key, rows in groupby(ordered, key=lambda row: (row.domain, row.cluster))
    ]
    return [(wording.cluster_title(*key, rows), rows, 1.1 * _largest_share(rows)) for key, rows in clusters]


def _largest_share(rows: Sequence[ServerRow]) -> float:
    return max(
        (max(kind.share or 0, kind.fair_share or 0) for row in rows for kind in row.kinds.values()), default=0
    )


@cache
def runbook_pages() -> dict[str, str]:
    """By name. The index has none."""
    # Most exporters never serve one, and save the memory.
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    texts, titles = runbook_texts(), runbook_titles()
    pages = {
        name: _templates.get_template("runbook.html").render(
            heading=titles[name],
            body=Markup(markdown.render(source)),
            placeholders=PLACEHOLDERS,
            links=Links("../"),
        )
        for name, source in texts.items()
    }
    return pages | {"": _templates.get_template("runbooks.html").render(runbooks=titles, links=Links("../"))}

"""The status page and the runbook pages."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from nats_balance import __version__, text
from nats_balance.checks.model import STATUSES
from nats_balance.report import wording
from nats_balance.report.model import Report, ServerRow

_HERE = Path(__file__).parent
_STYLE, _SCRIPT = (
    (_HERE / "templates" / name).read_text(encoding="utf-8") for name in ("style.css", "refresh.js")
)
# In the wheel, or else in a checkout.
_RUNBOOKS = _HERE / "runbooks" if (_HERE / "runbooks").is_dir() else _HERE.parents[2] / "docs" / "runbooks"
_AGE = "<!--age-->"
_SHOWN_IN_BARS = ("leader_imbalance", "storage_skew", "storage_pressure")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_hash(_STYLE)}; script-src {_hash(_SCRIPT)}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)


def _with_code(sentence: str) -> Markup:
    """For our own remedies, where backticks mark a command."""
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if n % 2 else escape(part)
        for n, part in enumerate(sentence.split("`"))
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
    "count": text.count,
}
_templates.filters |= {
    "size": text.size,
    "with_code": _with_code,
    "number": "{:,}".format,
    "percent": "{:.0%}".format,
}


def render_page(report: Report) -> str:
    """With a gap for the age of the data, which `with_age` fills at each request."""
    findings = [f for check in report.checks if check.id in _SHOWN_IN_BARS for f in check.findings]
    return _templates.get_template("status.html").render(
        report=report,
        age=Markup(_AGE),
        troubled=sorted(
            (check for check in report.checks if check.findings),
            key=lambda check: -STATUSES.index(check.findings[0].severity),
        ),
        clusters=_by_cluster(report.servers),
        flagged={
            (f.nats_cluster, f.server_name, f.kind or f.storage) for f in findings if f.severity != "info"
        },
    )


def with_age(page: str, seconds: float) -> str:
    return page.replace(_AGE, text.span(max(0, round(seconds))), 1)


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
    """By name."""
    markdown = MarkdownIt("commonmark", {"html": False})
    return {
        file.stem: _templates.get_template("runbook.html").render(
            name=file.stem, body=Markup(markdown.render(file.read_text(encoding="utf-8")))
        )
        for file in _RUNBOOKS.glob("*.md")
    }

"""`python -m tools.generate` rewrites the files that are made from the code."""

import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import yaml

from nats_balance import __version__
from nats_balance.checks.assessment import CHECKS
from nats_balance.config.fields import specs
from nats_balance.config.schema import Config
from nats_balance.metrics.exposition import DOCUMENTED
from nats_balance.metrics.family import PREFIX
from tools import released

ROOT = Path(__file__).parents[1]
_TABLE_MARK = "<!-- `make generate` writes this table. -->\n\n"
_MARK = "<!-- `make generate` writes the rest of this page. -->\n"


def _metrics_page(current: str) -> Iterator[str]:
    yield current.partition(_MARK)[0] + _MARK.rstrip()
    for title, families in DOCUMENTED.items():
        yield f"\n## {title}\n\n| Metric | Labels | Meaning |\n|---|---|---|"
        for family in families:
            yield (
                f"| `{PREFIX}{family.name}` | "
                f"{', '.join(f'`{label}`' for label in family.labels)} | "
                f"{family.help} |"
            )


def _with_table(page: str, rows: Iterable[str]) -> Iterator[str]:
    before, mark, rest = page.partition(_TABLE_MARK)
    after = rest.partition("\n\n")[2]
    yield before + mark + "\n".join(rows) + "\n\n" + after.rstrip()


def _checks_page(current: str) -> Iterator[str]:
    rows = ["| Check | Finds | Judged per | Fires when | Value |", "|---|---|---|---|---|"]
    for check in CHECKS:
        scope = "cluster" if check.per_cluster else "domain"
        rows.append(
            f"| [{check.id}](runbooks/{check.id}.md) | {check.title} | {scope} | {check.fires_when} | "
            f"{check.value_is} |"
        )
    return _with_table(current, rows)


def _alerts_page(current: str) -> Iterator[str]:
    text = (ROOT / "alerts" / "rules.yaml").read_text()
    descriptions = dict(re.findall(r"- alert: (\w+)\n *# (.*)", text))
    rows = ["| Alert | Severity | Waits | Fires when |", "|---|---|---|---|"]
    for group in yaml.safe_load(text)["groups"]:
        for rule in group["rules"]:
            if name := rule.get("alert"):
                runbook = rule["annotations"]["runbook_url"].rpartition("/")[2]
                rows.append(
                    f"| [{name}](runbooks/{runbook}.md) | {rule['labels']['severity']} | {rule['for']} | "
                    f"{descriptions[name]} |"
                )
    return _with_table(current, rows)


def _alertmanager_example(current: str) -> Iterator[str]:
    """Fills the line under each mark with the checks that follow from that cause."""

    def fill(match: re.Match[str]) -> str:
        checks = "|".join(check.id for check in CHECKS if match["cause"] in check.follows_from)
        return f'{match["mark"]}check=~"{checks}"'

    yield re.sub(
        r"(?P<mark># `make generate` lists what follows from (?:a )?(?P<cause>.*)\.\n *- ).*", fill, current
    ).rstrip()


def _example_config(_: str) -> Iterator[str]:
    yield "# Every setting of nats-balance, at its default. To change one, remove the # before its name."
    yield "# docs/configuration.md has the rules. `make generate` writes this file."
    yield from _section(Config, "")


def _section(layout: type, indent: str) -> Iterator[str]:
    for name, spec in specs(layout).items():
        if not indent or spec.shape == "section":
            yield ""
        if name != "enabled":
            yield from textwrap.wrap(
                spec.help, 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
            )
        if spec.shape == "section":
            yield f"{indent}{name}:"
            yield from _section(spec.parse, indent + "  ")
        else:
            plain = json.dumps(spec.default) if spec.default.startswith(":") else spec.default
            value = {"list": json.dumps(spec.default.split()), "map": "{}"}.get(spec.shape, plain)
            yield f"{indent}#{name}: {value}".rstrip()


def _chart(current: str) -> Iterator[str]:
    yield re.sub(r"(?m)^(version|appVersion): .*", rf'\1: "{__version__}"', current).rstrip()


def _released(current: str) -> Iterator[str]:
    """Only adds, so that a removal keeps failing its test."""
    yield from sorted({*current.splitlines(), *released.interface()})


FILES: dict[str, Callable[[str], Iterator[str]]] = {
    "alerts/alertmanager.yaml": _alertmanager_example,
    "docs/alerts.md": _alerts_page,
    "docs/checks.md": _checks_page,
    "docs/metrics.md": _metrics_page,
    "helm/nats-balance/Chart.yaml": _chart,
    "nats-balance.example.yaml": _example_config,
    "tests/released.txt": _released,
}


def content(name: str) -> str:
    return "\n".join(FILES[name]((ROOT / name).read_text())) + "\n"


if __name__ == "__main__":
    for file in FILES:
        (ROOT / file).write_text(content(file))

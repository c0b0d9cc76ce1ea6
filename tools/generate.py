"""`python -m tools.generate` rewrites the files that are made from the code."""

import json
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from nats_balance.config.fields import specs
from nats_balance.config.schema import Config
from nats_balance.metrics.exposition import SECTIONS
from nats_balance.metrics.family import PREFIX

ROOT = Path(__file__).parents[1]
_MARK = "<!-- `make generate` writes the rest of this page. -->\n"


def _metrics_page(current: str) -> Iterator[str]:
    yield current.partition(_MARK)[0] + _MARK.rstrip()
    for title, families in SECTIONS.items():
        yield f"\n## {title}\n\n| Metric | Labels | Meaning |\n|---|---|---|"
        for family in families:
            yield (
                f"| `{PREFIX}{family.name}` | "
                f"{', '.join(f'`{label}`' for label in family.labels)} | "
                f"{family.help} |"
            )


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


FILES: dict[str, Callable[[str], Iterator[str]]] = {
    "docs/metrics.md": _metrics_page,
    "nats-balance.example.yaml": _example_config,
}


def content(name: str) -> str:
    return "\n".join(FILES[name]((ROOT / name).read_text())) + "\n"


if __name__ == "__main__":
    for file in FILES:
        (ROOT / file).write_text(content(file))

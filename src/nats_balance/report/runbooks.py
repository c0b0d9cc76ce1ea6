"""The runbooks and guides, which ship with the program."""

from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
# In the wheel, or else in a checkout.
_FOLDER = _HERE / "runbooks.d" if (_HERE / "runbooks.d").is_dir() else _HERE.parents[2] / "docs" / "runbooks"

PLACEHOLDERS = (
    "In a command, replace each word in capitals. `LIVE_SERVER:8222 --discover` reads the whole cluster "
    "through any server that is up. Where that does not work, give the exporter's own targets in its place."
)


@cache
def runbook_texts() -> dict[str, str]:
    """As Markdown, by name."""
    return {file.stem: file.read_text(encoding="utf-8") for file in sorted(_FOLDER.glob("*.md"))}


def runbook_titles() -> dict[str, str]:
    return {name: text.partition("\n")[0].removeprefix("# ") for name, text in runbook_texts().items()}

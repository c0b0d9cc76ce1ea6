import re
from pathlib import PurePosixPath
from typing import Annotated

import typer

from nats_balance.cli.exits import CannotTellError
from nats_balance.common.shell import runbook as command_for
from nats_balance.common.text import listing, nearest
from nats_balance.report.runbooks import PLACEHOLDERS, runbook_texts, runbook_titles

_LINK = re.compile(r"\[([^\]]+)\]\((\w+)\.md\)")


def runbook(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="A check, an alert, a guide, or an alert's runbook_url."),
    ] = None,
) -> None:
    """Print the runbook of a check or an alert, or a guide. Without a name, list them all.

    It needs no server and no exporter.

    \b
    Examples:
      nats-balance runbook server_unreachable
      nats-balance runbook NatsMetaNoLeader
      nats-balance runbook guide_replace_server
    """
    if name is None:
        for known, title in runbook_titles().items():
            print(f"{known:<28}{title}")
        return
    text = _LINK.sub(lambda link: f"{link[1]} ({command_for(link[2])})", _find(name))
    print(f"{text}\n{PLACEHOLDERS}")


def _find(name: str) -> str:
    texts, wanted = runbook_texts(), PurePosixPath(name.strip()).name.removesuffix(".md")
    # A runbook names its own alerts before its first section.
    by_alert = {
        alert: text
        for text in texts.values()
        for alert in re.findall(r"`(Nats\w+)`", text.partition("\n## ")[0])
    }
    if text := texts.get(wanted) or by_alert.get(wanted):
        return text
    similar = nearest(wanted, [*texts, *by_alert])
    hint = f"did you mean {listing(similar, last='or')}?" if similar else "`nats-balance runbook` lists them"
    raise CannotTellError(f"there is no runbook {name!r}; {hint}")

"""Building blocks for output at a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nats_balance.common.text import printable

STYLES = {"ok": "green", "info": "cyan", "unknown": "magenta", "warning": "yellow", "critical": "bold red"}
_PIPE_WIDTH = 160


def console(stderr: bool = False) -> Console:
    # No markup or emoji codes: names must stay text.
    out = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not out.is_terminal:
        out.width = max(out.width, _PIPE_WIDTH)
    return out


def say(out: Console, text: str, style: str = "") -> None:
    """One line that the terminal wraps, so that it can be copied and searched whole."""
    out.print(Text(printable(text), style), soft_wrap=True)


def table(title: str, *headers: str) -> Table:
    result = Table(
        title=Text(printable(title), "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for header in headers:
        result.add_column(header, overflow="fold")
    return result

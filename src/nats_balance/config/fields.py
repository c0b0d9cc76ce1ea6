"""How a section declares its settings, so that parsing, docs and the example file share one source."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal


@dataclass(frozen=True)
class Spec:
    shape: Literal["value", "list", "map", "section"]
    parse: Any
    """A parser of text, or the dataclass of a section."""
    help: str
    default: str = ""
    """As a user would type it."""


def setting(default: str, parse: Callable[[str], Any], help: str) -> Any:
    """A single value; None where the default is empty."""
    spec = Spec("value", parse, help, default)
    return field(default=parse(default) if default else None, metadata={"spec": spec})


def several(default: str, parse: Callable[[str], tuple[Any, ...]], help: str) -> Any:
    return field(default=parse(default), metadata={"spec": Spec("list", parse, help, default)})


def named(parse: Any, help: str) -> Any:
    """A mapping whose keys the user chooses."""
    return field(default_factory=dict, metadata={"spec": Spec("map", parse, help)})


def section(layout: type, help: str) -> Any:
    return field(default_factory=layout, metadata={"spec": Spec("section", layout, help)})


def specs(layout: type) -> dict[str, Spec]:
    return {item.name: item.metadata["spec"] for item in fields(layout)}


def leaves(layout: type, prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Spec]]:
    """Every setting below `layout`, with its key path."""
    for name, spec in specs(layout).items():
        if spec.shape == "section":
            yield from leaves(spec.parse, (*prefix, name))
        else:
            yield (*prefix, name), spec

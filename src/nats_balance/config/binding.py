"""Turns a tree of text into a section's dataclass, or says exactly what is wrong with it."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

from nats_balance.config.document import Node
from nats_balance.config.fields import Spec, leaves, specs
from nats_balance.config.values import ConfigError

T = TypeVar("T")
KeyPath = tuple[str, ...]


def _error(node: Node, key: KeyPath, cause: object) -> ConfigError:
    return ConfigError(": ".join(filter(None, (node.origin, ".".join(key), str(cause)))))


def _is_empty(node: Node) -> bool:
    return node.value is None or (isinstance(node.value, str) and not node.value.strip())


def entries(node: Node, key: KeyPath) -> dict[str, Node]:
    if _is_empty(node) or node.value == []:
        return {}
    if not isinstance(node.value, dict):
        raise _error(node, key, "expected `key: value` lines here")
    return node.value


@dataclass(frozen=True)
class Binder:
    root: type
    environment: Mapping[str, str] | None = None
    """Fills `${NAME}` in a file's values; None leaves them as they are."""

    def section(self, layout: type[T], node: Node, key: KeyPath = ()) -> T:
        known = specs(layout)
        values = {}
        for name, child in entries(node, key).items():
            if name not in known:
                raise _error(child, key, self._unknown_key(name, list(known)))
            if not _is_empty(child):
                values[name] = self._setting(known[name], child, (*key, name))
        try:
            return layout(**{name: value for name, value in values.items() if value is not None})
        except ValueError as error:
            raise _error(node, key, error) from None

    def _setting(self, spec: Spec, node: Node, key: KeyPath) -> Any:
        if spec.shape == "map":
            return {name: self._one(spec, child, (*key, name)) for name, child in entries(node, key).items()}
        if spec.shape == "list":
            items = node.value if isinstance(node.value, list) else [node]
            parsed = [self._one(spec, item, key) or () for item in items if not _is_empty(item)]
            return tuple(dict.fromkeys(value for values in parsed for value in values))
        return self._one(spec, node, key)

    def _one(self, spec: Spec, node: Node, key: KeyPath) -> Any:
        if spec.shape == "section" or (spec.shape == "map" and is_dataclass(spec.parse)):
            return self.section(spec.parse, node, key)
        if not isinstance(node.value, str):
            raise _error(node, key, "expected a single value here")
        try:
            text = self._expand(node.value) if node.folder else node.value
            text.encode()
            value = spec.parse(text)
        except UnicodeError:
            raise _error(node, key, "the value is not valid Unicode") from None
        except ValueError as error:
            raise _error(node, key, error) from None
        return node.folder / value if node.folder and isinstance(value, Path) else value

    def _expand(self, text: str) -> str:
        environment = self.environment
        if environment is None:
            return text

        def fill(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            if match[2] not in environment:
                raise ValueError(f"the environment variable {match[2]} is not set")
            return environment[match[2]]

        return re.sub(r"(\$?)\$\{(\w+)\}", fill, text)

    def _unknown_key(self, name: str, known: list[str]) -> str:
        # `password:hunter2` without the space is a key, so show only what looks like a name.
        shown = re.split(r"[^\w.-]", name)[0]
        spelled = shown.lower().replace("-", "_")
        elsewhere = [".".join(path) for path, _ in leaves(self.root) if path[-1] == spelled]
        nearest = difflib.get_close_matches(spelled, known, n=1, cutoff=0.7) or elsewhere[:1]
        nearest = nearest or difflib.get_close_matches(spelled, known, n=1, cutoff=0.5)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"the keys here are {', '.join(known)}"
        return f"unknown key {shown + ('...' if shown != name else '')!r}; {hint}"

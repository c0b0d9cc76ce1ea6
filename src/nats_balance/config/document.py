"""Reads a YAML file into a tree of text that remembers where each value came from.

Scalars stay text, because YAML 1.1 would read `no` as false, `010` as 8 and `1:30` as 90.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from nats_balance.config.values import ConfigError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
_MAX_VALUES, _MAX_CHARACTERS = 100_000, 2 * MAX_BYTES


@dataclass
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    origin: str
    """For messages: a file and line, a variable or a flag."""
    folder: Path | None = None
    """Set for values from a file: its relative paths start here."""


def read_document(file: Path) -> Node:
    text = _decode(file)
    try:
        _refuse_deep_nesting(text, file)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # str(error) quotes the line, which may hold a password.
        line = error.problem_mark.line if error.problem_mark else 0
        tabbed = "\t" in "".join(text.split("\n")[line : line + 1])
        cause = "a tab: YAML is indented with spaces" if tabbed else _without_quotes(error)
        raise ConfigError(f"{file}, line {line + 1}: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{file}, line {line}: a control character; is this a text file?") from None
    except (ValueError, OverflowError):
        raise ConfigError(f"{file}: a backslash escape names no character") from None
    return _Converter(file).convert(root, 0) if root else Node(None, str(file))


def _without_quotes(error: yaml.MarkedYAMLError) -> str:
    problem = re.sub(r"'[^']{2,}'", "...", f"{error.context or ''} {error.problem}".strip())
    return f"not valid YAML ({problem}); check the indentation, and quote values that start with a symbol"


def _decode(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{file}: larger than the limit of 1 MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file}, line {line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None
    # Text copied from a web page has no-break spaces where YAML needs plain ones.
    text = re.sub(
        r"(?m)^[ \xa0]*(?:-[ \xa0]+)?(?:[\w.-]+:[ \xa0]*)?", lambda lead: lead[0].replace("\xa0", " "), text
    )
    # Editors leave tabs at the ends of lines and DOS tools a Ctrl-Z; neither means anything.
    return "\n".join(line.rstrip(" \t") for line in re.split(r"\r\n|\r|\n", text.rstrip("\x1a")))


def _refuse_deep_nesting(text: str, file: Path) -> None:
    depth = 0
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise ConfigError(f"{file}: nested deeper than the limit of {MAX_DEPTH} levels")


class _Converter:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._values = self._characters = 0

    def convert(self, node: yaml.Node, depth: int) -> Node:
        self._values += 1
        if isinstance(node, yaml.ScalarNode):
            self._characters += len(node.value)
        if depth > MAX_DEPTH or self._values > _MAX_VALUES or self._characters > _MAX_CHARACTERS:
            raise ConfigError(f"{self._file}: too many values, or aliases that expand without end")
        result = Node(None, self._origin(node), self._file.parent)
        if isinstance(node, yaml.MappingNode):
            result.value = self._mapping(node, depth)
        elif isinstance(node, yaml.SequenceNode):
            result.value = [self.convert(item, depth + 1) for item in node.value]
        elif node.tag != "tag:yaml.org,2002:null":
            result.value = node.value
        return result

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Node]:
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{self._origin(key)}: a key must be plain text")
            child = self.convert(value, depth + 1)
            child.origin = self._origin(key)
            if key.value in own:
                raise ConfigError(
                    f"{child.origin}: the key {key.value!r} is repeated; it "
                    f"is also at {own[key.value].origin}"
                )
            if key.value == "<<" and isinstance(child.value, dict):
                inherited |= child.value
            else:
                own[key.value] = child
        return inherited | own

    def _origin(self, node: yaml.Node) -> str:
        return f"{self._file}, line {node.start_mark.line + 1}"

"""Layers the file, the environment and the flags; a later one wins."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nats_balance.config.binding import Binder, KeyPath, entries
from nats_balance.config.document import Node, read_document
from nats_balance.config.fields import leaves
from nats_balance.config.schema import Config

PREFIX = "NATS_BALANCE_"
FILE_VARIABLE = f"{PREFIX}CONFIG"


def variable_name(key: KeyPath) -> str:
    return PREFIX + "_".join(key).upper()


# Helm charts and image builds often export NATS_BALANCE_VERSION to mean the release.
_VARIABLES = {
    variable_name(key): key for key, spec in leaves(Config) if spec.shape != "map" and key != ("version",)
}


@dataclass(frozen=True)
class ConfigInputs:
    """Where the settings come from. Kept, so that a reload can read them again."""

    file: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    flags: Mapping[str, Node] = field(default_factory=dict, repr=False)
    """By top-level key."""

    def load(self) -> Config:
        file = self.file or (Path(name) if (name := self.environment.get(FILE_VARIABLE)) else None)
        root = read_document(file) if file else Node(None, "")
        for variable, key in _VARIABLES.items():
            if self.environment.get(variable):
                _put(root, key, Node(self.environment[variable], variable))
        for name, node in self.flags.items():
            _put(root, (name,), node)
        return Binder(Config, self.environment).section(Config, root)

    def misspelt_variables(self) -> dict[str, str]:
        """Unknown variables, with their nearest.

        No error: Kubernetes sets NATS_BALANCE_PORT for a Service.
        """
        unknown = (name for name in self.environment if name.startswith(PREFIX) and name not in _VARIABLES)
        found = {name: difflib.get_close_matches(name, _VARIABLES, n=1, cutoff=0.93) for name in unknown}
        return {name: nearest[0] for name, nearest in found.items() if nearest}


def _put(root: Node, key: KeyPath, value: Node) -> None:
    node = root
    for depth, name in enumerate(key[:-1]):
        node.value = children = entries(node, key[:depth])
        node = children.setdefault(name, Node(None, value.origin))
    node.value = entries(node, key[:-1]) | {key[-1]: value}

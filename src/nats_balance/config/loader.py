"""Layers the file, the environment and the flags; a later one wins."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nats_balance.config import contexts
from nats_balance.config.accounts import with_accounts
from nats_balance.config.binding import Binder, KeyPath, entries
from nats_balance.config.document import Node, read_document
from nats_balance.config.fields import leaves
from nats_balance.config.schema import Config
from nats_balance.config.values import ConfigError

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
    account_flags: Sequence[str] = field(default=(), repr=False)

    def load(self) -> Config:
        file = self.file or (Path(name) if (name := self.environment.get(FILE_VARIABLE)) else None)
        root = read_document(file) if file else Node(None, "")
        variables = {
            key: Node(self.environment[variable], variable)
            for variable, key in _VARIABLES.items()
            if self.environment.get(variable)
        }
        flags: dict[KeyPath, Node] = {(name,): node for name, node in self.flags.items()}
        for layer in (variables, flags):
            _drop_earlier_source(root, layer)
            for key, node in layer.items():
                _put(root, key, node)
        config = Binder(Config, self.environment).section(Config, root)
        if config.context:
            if (targets := entries(root, ()).get("targets")) and targets.value:
                raise ConfigError("give either targets or a context, not both")
            login = contexts.system_login(config.context, self.environment)
            config = replace(config, targets=login.urls, nats=login.credentials)
        # systemd sets it for StateDirectory=, with colons between several.
        if not config.state_dir and (folder := self.environment.get("STATE_DIRECTORY", "").partition(":")[0]):
            config = replace(config, state_dir=Path(folder))
        return with_accounts(config, self.account_flags, self.environment)

    def misspelt_variables(self) -> dict[str, str]:
        """Unknown variables, with their nearest.

        No error: Kubernetes sets NATS_BALANCE_PORT for a Service.
        """
        unknown = (name for name in self.environment if name.startswith(PREFIX) and name not in _VARIABLES)
        found = {name: difflib.get_close_matches(name, _VARIABLES, n=1, cutoff=0.93) for name in unknown}
        return {name: nearest[0] for name, nearest in found.items() if nearest}


def _drop_earlier_source(root: Node, layer: Mapping[KeyPath, Node]) -> None:
    """Targets and a context both say where to read, so either takes the place of the other."""
    if ("targets",) in layer or ("context",) in layer:
        root.value = {
            key: node for key, node in entries(root, ()).items() if key not in ("targets", "context")
        }


def _put(root: Node, key: KeyPath, value: Node) -> None:
    node = root
    for depth, name in enumerate(key[:-1]):
        node.value = children = entries(node, key[:depth])
        node = children.setdefault(name, Node(None, value.origin))
    node.value = entries(node, key[:-1]) | {key[-1]: value}

"""Settings as text, with secrets hidden."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from nats_balance.common.text import printable
from nats_balance.config.fields import specs
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address, Secret


def differences(settings: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Key and value of each setting that is not at its default."""
    defaults = type(settings)()
    for name, spec in specs(type(settings)).items():
        value, key = getattr(settings, name), prefix + name
        if spec.shape == "section":
            yield from differences(value, f"{key}.")
        elif spec.shape == "map":
            for entry, item in sorted(value.items()):
                entry_key = f"{key}.{printable(entry)}"
                yield from (
                    differences(item, f"{entry_key}.")
                    if is_dataclass(spec.parse)
                    else [(entry_key, _text(item))]
                )
        elif value != getattr(defaults, name):
            yield key, _text(value)


def _text(value: object) -> str:
    match value:
        case tuple():
            return ", ".join(map(_text, value))
        case Secret():
            return "(hidden)"
        case Target():
            credentials = "(hidden)@" if value.user or value.password else ""
            return f"{value.scheme}://{credentials}{Address(value.host, value.port)}{value.base_path}"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
    return printable(str(value))


def lone_target_notice(config: Config) -> str:
    """Warn if one address is the only way to all servers. Empty otherwise."""
    target, *others = config.targets
    if others or target.resolves_each_poll or not (target.is_system_account or config.discover):
        return ""
    if config.state_dir:
        return ""  # It remembers the other servers.
    if "svc" in target.host.split("."):
        return ""  # A Kubernetes Service leads to every pod that is ready.
    return (
        f"{target.label} is the only target. If it is one server and not a load balancer, add "
        "others: an exporter that starts while that server is down reaches none."
    )

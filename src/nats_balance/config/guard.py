"""The settings of the Kubernetes webhook."""

import re
from dataclasses import dataclass
from pathlib import Path

from nats_balance.config.fields import setting, several
from nats_balance.config.values import duration, path, word, words

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def _object_name(text: str) -> str:
    name = word(text)
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise ValueError(f"{text!r} is not a name in Kubernetes: use lower-case letters, digits and -")
    return name


@dataclass(frozen=True)
class Guard:
    namespace: str | None = setting("", _object_name, "The namespace of the NATS pods. Default: any.")
    statefulset: str | None = setting(
        "", _object_name, "Their StatefulSet. Default: a pod is guarded if a member has its name."
    )
    server_prefix: str | None = setting(
        "",
        word,
        "What a server's name has before the name of its pod. If another domain has the same names, begin it "
        "with DOMAIN/.",
    )
    lease: str | None = setting(
        "",
        _object_name,
        "A Lease in that namespace, which keeps the turn. Without one, the turn is in memory, and the "
        "Kubernetes API is not used.",
    )
    token_file: Path = setting(f"{_SERVICE_ACCOUNT}/token", path, "The token for the Kubernetes API.")
    ca_file: Path = setting(f"{_SERVICE_ACCOUNT}/ca.crt", path, "The CA of the Kubernetes API.")
    turn_timeout: float = setting(
        "1m", duration(1, 3600), "How long a pod keeps the turn after a yes, if its server does not stop."
    )
    client_names: tuple[str, ...] = several(
        "", words, "The API server's client certificate must have one of these as its common name or a SAN."
    )

    def __post_init__(self) -> None:
        if self.lease and not (self.namespace and self.statefulset):
            raise ValueError("lease needs namespace and statefulset")

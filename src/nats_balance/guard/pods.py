"""What Kubernetes says of a pod, and which pods are NATS's."""

import re
from collections.abc import Sequence

from msgspec import Struct, field

from nats_balance.config.guard import Guard
from nats_balance.model.snapshot import Server

ALLOW_ANNOTATION = "nats-balance/allow-stop"
_NATS_CONTAINER = "nats"


class Metadata(Struct, rename="camel"):
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None
    annotations: dict[str, str] | None = None


class _Condition(Struct):
    type: str = ""
    status: str = ""


class _Container(Struct):
    name: str = ""
    state: dict[str, object] = {}


class _Status(Struct, rename="camel"):
    phase: str = ""
    conditions: list[_Condition] | None = None
    container_statuses: list[_Container] | None = None


class Pod(Struct):
    metadata: Metadata = field(default_factory=Metadata)
    status: _Status = field(default_factory=_Status)

    @property
    def is_terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def is_annotated(self) -> bool:
        return (self.metadata.annotations or {}).get(ALLOW_ANNOTATION, "").strip().lower() == "true"

    @property
    def is_unready(self) -> bool:
        """Its server may be a working member all the same, as it is before the first probe."""
        return any(own.type == "Ready" and own.status == "False" for own in self.status.conditions or ())

    @property
    def is_stopped(self) -> bool:
        containers = self.status.container_statuses or []
        # A pod is also pending while NATS runs and a sidecar cannot start.
        if self.status.phase in ("Succeeded", "Failed") or (
            self.status.phase == "Pending" and not containers
        ):
            return True
        containers = [own for own in containers if own.name == _NATS_CONTAINER] or containers
        return bool(containers) and all({"waiting", "terminated"} & own.state.keys() for own in containers)


class PodNames:
    def __init__(self, settings: Guard) -> None:
        self._settings, self._prefix = settings, settings.server_prefix or ""

    def server_of(self, pod: str) -> str:
        return self._prefix + pod

    def pods_of(self, servers: Sequence[Server]) -> list[str]:
        """Leave out the servers that run elsewhere."""
        names = (name for server in servers for name in server.names if name.startswith(self._prefix))
        pods = dict.fromkeys(name.removeprefix(self._prefix) for name in names)
        return [pod for pod in pods if self._is_in_statefulset(pod)]

    def is_guarded(self, namespace: str, pod: str, known: Sequence[Server]) -> bool:
        """`known` are the servers of the last reading."""
        if self._settings.namespace not in (None, namespace):
            return False
        if self._settings.statefulset or not known:
            return self._is_in_statefulset(pod)
        return any(self.server_of(pod) in server.names for server in known)

    def _is_in_statefulset(self, pod: str) -> bool:
        name = self._settings.statefulset
        return re.fullmatch(rf"{re.escape(name) if name else '.+'}-[0-9]+", pod) is not None

"""An AdmissionReview, as far as the guard reads and answers it."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from nats_balance.common.text import printable
from nats_balance.guard.pods import Pod

_CONTROLLERS = ("system:serviceaccount:kube-system:statefulset-controller", "system:kube-controller-manager")
"""The second is every controller's name, where they have no service accounts."""
_TOO_MANY_REQUESTS = 429
"""A drain tries again after this code, and gives up after any other."""

_Name = Annotated[str, Meta(max_length=253)]


class _Resource(Struct):
    group: str = ""
    resource: str = ""


class _User(Struct):
    username: str = ""


class _DeleteOptions(Struct, rename="camel"):
    dry_run: list[str] | None = None


class _Eviction(Struct, rename="camel"):
    delete_options: _DeleteOptions | None = None


class Request(Struct, rename="camel"):
    uid: Annotated[str, Meta(min_length=1, max_length=253)]
    operation: str
    resource: _Resource
    name: _Name = ""
    namespace: _Name = ""
    sub_resource: str = ""
    user_info: _User = field(default_factory=_User)
    dry_run: bool = False
    eviction: _Eviction | None = field(default=None, name="object")
    pod: Pod | None = field(default=None, name="oldObject")
    """Only in a deletion."""

    @property
    def is_eviction(self) -> bool:
        return self._is_about_pods and (self.operation, self.sub_resource) == ("CREATE", "eviction")

    @property
    def is_from_controller(self) -> bool:
        is_deletion = self._is_about_pods and (self.operation, self.sub_resource) == ("DELETE", "")
        return is_deletion and self.user_info.username in _CONTROLLERS

    @property
    def is_dry_run(self) -> bool:
        # `kubectl drain --dry-run=server` says so only inside the eviction.
        options = self.eviction.delete_options if self.eviction else None
        return self.dry_run or bool(options and options.dry_run)

    @property
    def _is_about_pods(self) -> bool:
        return self.resource == _Resource("", "pods")


class _Review(Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


def decode(body: bytes) -> Request:
    """Raises ValueError."""
    try:
        return msgspec.json.decode(body, type=_Review).request
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"this is no AdmissionReview: {printable(str(error))[:200]}") from None


def encode(request: Request, *, is_allowed: bool, reason: str) -> bytes:
    """The reason of a yes is shown as a warning."""
    response: dict[str, object] = {"uid": request.uid, "allowed": is_allowed}
    if not is_allowed:
        response["status"] = {
            "code": _TOO_MANY_REQUESTS,
            "reason": "TooManyRequests",
            "message": printable(reason),
        }
    elif reason:
        response["warnings"] = [f"nats-balance: {printable(reason)}"]
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )

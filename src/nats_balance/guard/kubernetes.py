"""The guard's few calls to the Kubernetes API, from inside a pod."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from nats_balance.config.access import ClientTls, read_secret
from nats_balance.config.guard import Guard
from nats_balance.config.values import ConfigError
from nats_balance.guard.pods import Metadata, Pod

T = TypeVar("T")
_TIMEOUT_SECONDS = 3
_RETRY_ANNOTATION = "nats-balance/retry"
_CAUSES = {
    403: "it is not allowed to. Check its RoleBinding, and that its Role names that object (guard.maxPods)",
    404: "it does not exist. Upgrade the chart's release to make a Lease again",
}


class ApiError(Exception):
    """The message says what could not be done, and why."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Lease(msgspec.Struct):
    metadata: Metadata


class KubernetesApi:
    def __init__(self, settings: Guard, environment: Mapping[str, str]) -> None:
        """Raises ConfigError outside a pod."""
        assert settings.namespace
        assert settings.lease
        host, port = (
            environment.get("KUBERNETES_SERVICE_HOST"),
            environment.get("KUBERNETES_SERVICE_PORT", "443"),
        )
        if not (host and port.isdecimal()):
            raise ConfigError(
                "guard.lease works only in a pod, and KUBERNETES_SERVICE_HOST or its port is not set"
            )
        read_secret(settings.token_file)
        self._settings, self._tls = settings, ClientTls(ca_file=settings.ca_file).context()
        root = URL.build(scheme="https", host=host, port=int(port))
        self._pods = root / "api/v1/namespaces" / settings.namespace / "pods"
        leases = root / "apis/coordination.k8s.io/v1/namespaces" / settings.namespace / "leases"
        self._lease = leases / settings.lease

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def pod(self, name: str) -> Pod | None:
        """None if there is no such pod."""
        try:
            return await self._call(self._pods / name, f"read the pod {name}", Pod)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    async def pods(self, names: Sequence[str]) -> dict[str, Pod | None]:
        return dict(zip(names, await asyncio.gather(*map(self.pod, names)), strict=True))

    async def touch(self, pod: str, value: str) -> None:
        """Annotate the pod, which ends its controller's back-off."""
        # Through its status, because the right to patch the pod itself could also change its image.
        patch = {"metadata": {"annotations": {_RETRY_ANNOTATION: value}}}
        await self._call(self._pods / pod / "status", f"annotate the pod {pod}", Pod, patch)

    async def lease(self) -> Lease:
        return await self._call(self._lease, f"read the Lease {self._settings.lease}", Lease)

    async def patch_lease(self, patch: object) -> Lease:
        return await self._call(self._lease, f"change the Lease {self._settings.lease}", Lease, patch)

    async def _call(self, url: URL, purpose: str, layout: type[T], patch: object = None) -> T:
        status = 0
        try:
            # The kubelet replaces the token every hour.
            headers = {
                "Authorization": f"Bearer {read_secret(self._settings.token_file)}",
                "Content-Type": "application/merge-patch+json",
            }
            method, body = ("PATCH", msgspec.json.encode(patch)) if patch else ("GET", None)
            async with self._session.request(
                method, url, data=body, headers=headers, ssl=self._tls, allow_redirects=False
            ) as response:
                status = response.status
                if response.ok:
                    return msgspec.json.decode(await response.read(), type=layout)
            cause = _CAUSES.get(status, f"the API server answered HTTP {status}")
        except TimeoutError:
            cause = f"the API server did not answer within {_TIMEOUT_SECONDS} s"
        except (aiohttp.ClientError, msgspec.DecodeError, ConfigError) as error:
            cause = str(error)
        raise ApiError(f"the guard cannot {purpose}: {cause}", status)

"""A stand-in for the kubelet. Behind each pod of the StatefulSet it runs a real NATS server."""

import asyncio
import contextlib

from nats_balance.demo.servers import eventually
from tests.deploy.chart import NAMESPACE
from tests.support.health import health_error
from tests.support.rolling import stop_gently

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_LONG_AGO = "2020-01-01T00:00:00Z"


class Kubelet:
    def __init__(self, kubernetes, cluster):
        """The servers are running, and are taken over by their first pods."""
        self._kubernetes, self._cluster = kubernetes, cluster
        self.stops = []
        """The name of each server that was stopped because its pod was deleted."""
        self.two_down = []
        """Each such stop, with the others that were not serving then."""
        self.kept_down = set()
        """These containers cannot start."""
        self._stopping = set()

    @contextlib.asynccontextmanager
    async def running(self):
        tasks = [asyncio.create_task(self._run(server)) for server in self._cluster]
        try:
            yield self
        finally:
            for task in tasks:
                task.cancel()
            errors = await asyncio.gather(*tasks, return_exceptions=True)
            assert all(isinstance(error, asyncio.CancelledError) for error in errors), errors

    async def until_all_ready(self):
        async def ready():
            pods = [await self._kubernetes.api("GET", f"{PODS}/{name}") for name in self._cluster.names]
            return all(pod and _is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods)

        await eventually(ready, "every pod to be ready")

    async def _run(self, server):
        while True:
            await asyncio.sleep(0.1)
            pod = await self._kubernetes.api("GET", f"{PODS}/{server.name}")
            if not (pod and pod["spec"].get("nodeName")):
                continue
            if "deletionTimestamp" in pod["metadata"]:
                await self._finish(server, pod)
                continue
            if not server.running and server.name not in self.kept_down:
                server.start()
            await self._report(server, pod)

    async def _finish(self, server, pod):
        if server.running:
            self._stopping.add(server.name)
            others = self._cluster.without(server.name)
            if down := [own.name for own in others if not await self._serves(own, "healthz")]:
                self.two_down.append((server.name, *down))
            self.stops.append(server.name)
            await stop_gently(server)
            self._stopping.discard(server.name)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        await self._kubernetes.api("DELETE", f"{PODS}/{server.name}", options)

    async def _serves(self, server, page):
        return server.name not in self._stopping and server.running and not await health_error(server, page)

    async def _report(self, server, pod):
        # The official chart's readiness probe.
        ready = await self._serves(server, "healthz?js-server-only=true")
        state = "running" if server.running else "waiting"
        reported = [next(iter(own["state"])) for own in pod["status"].get("containerStatuses", ())]
        if (ready, [state]) != (_is_ready(pod), reported):
            container = {"name": "nats", "image": "nats", "imageID": "", "restartCount": 0, "ready": ready}
            status = {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": _LONG_AGO}],
                "containerStatuses": [container | {"state": {state: {}}}],
            }
            patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            await self._kubernetes.api("PATCH", f"{PODS}/{server.name}/status", patch)


def _is_ready(pod):
    return any(
        own["type"] == "Ready" and own["status"] == "True" for own in pod["status"].get("conditions", ())
    )

"""NATS in a StatefulSet under real controllers, with the chart's guard in front of it."""

import asyncio
import base64
import contextlib
import itertools
import ssl

import yaml

from nats_balance.demo.servers import eventually
from tests.deploy.chart import NAMESPACE, Manifests
from tests.deploy.kubelet import Kubelet
from tests.deploy.kubernetes import Kubernetes
from tests.shipped.files import CHART
from tests.support.partition import pump
from tests.support.reviews import Webhook
from tests.support.rolling import LAME_DUCK

GUARD = "nats-balance-guard"
_LABELS = {"app.kubernetes.io/name": "nats"}
_SPEC = {"terminationGracePeriodSeconds": 60, "containers": [{"name": "nats", "image": "nats"}]}


def _stateful_set(size):
    """As the official NATS chart's, as far as controllers care."""
    spec = {
        "replicas": size,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": {"labels": _LABELS}, "spec": _SPEC},
    }
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "nats"}, "spec": spec}


class Guarded:
    """The guard's copies are processes, made from its Deployment's template."""

    @classmethod
    async def start(cls, lab, size=3, api_server_flags=(), **values):
        self, cluster = cls(), lab.servers(size, prefix="nats-")
        for server in cluster:
            server.settings |= LAME_DUCK
        self.lab, self.cluster = lab, await lab.start(cluster)
        self.kubernetes = kubernetes = await Kubernetes.start(lab, *api_server_flags)
        kubernetes.kubectl("create", "namespace", NAMESPACE)
        await kubernetes.start_controllers(lab, nodes=size + 1)
        kubernetes.kubectl("apply", "--filename=-", input=yaml.safe_dump(_stateful_set(size)))
        self.kubelet = await lab.stack.enter_async_context(Kubelet(kubernetes, cluster).running())
        self._port, self.copies = lab.ports.take(), []
        config = {"targets": cluster.urls, "confirm_after": "1s"} | values.pop("config", {})
        self.values = {"config": config, "guard": {"enabled": True, "port": self._port} | values}
        await self.helm("install")
        await self._start_service()
        await self.kubelet.until_all_ready()
        return self

    async def helm(self, verb):
        values = yaml.safe_dump(self.values)
        self.notes = await asyncio.to_thread(
            self.kubernetes.helm, verb, "nats-balance", CHART, "--values=-", input=values
        )
        # The API server follows an ExternalName, so the webhook's configuration stays as the chart has it.
        spec = {"type": "ExternalName", "externalName": "localhost", "clusterIP": None, "clusterIPs": None}
        assert await self.kubernetes.api(
            "PATCH", f"/api/v1/namespaces/{NAMESPACE}/services/{GUARD}", {"spec": spec}
        )

    async def kubectl(self, *arguments):
        return await asyncio.to_thread(self.kubernetes.kubectl, *arguments)

    async def attempt(self, *arguments, input=None):
        return await asyncio.to_thread(self.kubernetes.attempt, *arguments, input=input)

    def secret(self, name):
        data = self.kubernetes.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    @property
    def manifests(self):
        return Manifests(
            filter(None, yaml.safe_load_all(self.kubernetes.helm("get", "manifest", "nats-balance")))
        )

    async def start_copy(self):
        manifests, folder = self.manifests, self.lab.folder / f"guard-{self.lab.ports.take()}"
        pod = manifests.guard_pod
        names = [item["metadata"]["name"] for item in self.kubernetes.get("secrets")["items"]]
        secrets = {name: self.secret(name) for name in names if not name.startswith("sh.helm")}
        command, *arguments = manifests.materialise(pod, secrets, folder)
        (folder / "token").write_text(
            await self.kubectl("create", "token", pod["spec"]["serviceAccountName"])
        )
        env = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self.kubernetes.port),
            "NATS_BALANCE_GUARD_TOKEN_FILE": str(folder / "token"),
            "NATS_BALANCE_GUARD_CA_FILE": str(self.kubernetes.authority_file),
        }
        copy = self.lab.daemon(*arguments, subcommand=command, env=env)
        trust = ssl.create_default_context(cadata=secrets[f"{GUARD}-tls"]["ca.crt"])
        url, name = f"https://127.0.0.1:{copy.port}", f"{GUARD}.{NAMESPACE}.svc"
        copy.webhook = await Webhook(url, ssl=trust, server_hostname=name).until_ready()
        self.copies.append(copy)
        return copy

    async def stop_copy(self, copy):
        self.copies.remove(copy)
        copy.process.kill()
        await asyncio.to_thread(copy.process.wait)

    async def evict(self, pod, dry_run=False):
        body = f'{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{pod}"}}}}'
        path = f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction{'?dryRun=All' * dry_run}"
        return await self.attempt("create", "--raw", path, "--filename=-", input=body)

    async def until_asked(self):
        """Until the API server has taken up the webhook."""

        async def is_asked():
            return "can restart" in (await self.evict("nats-0", dry_run=True)).stderr

        await eventually(is_asked, "an answer from the guard")

    async def until_held(self, *pods):
        async def held():
            scrapes = [await copy.webhook.scrape() for copy in self.copies]
            return {name for own in scrapes for name in own.by_server("guard_held_seconds")} >= set(pods)

        await eventually(held, f"{pods} to be held")

    def node_of(self, pod):
        return self.kubernetes.get("pod", pod)["spec"]["nodeName"]

    async def drain(self, pod, *flags):
        """Drain the node of that pod, and give kubectl's output."""
        node = self.node_of(pod)
        result = await self.attempt("drain", node, "--timeout=240s", *flags)
        await self.kubectl("uncordon", node)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    async def roll_out(self):
        await self.kubectl("rollout", "restart", "statefulset/nats")
        await self.kubectl("rollout", "status", "statefulset/nats", "--timeout=240s")

    async def _start_service(self):
        """Does kube-proxy's part: each new connection goes to the next copy."""
        numbers = itertools.count()

        async def relay(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError):
                if self.copies:
                    copy = self.copies[next(numbers) % len(self.copies)]
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", copy.port)
                    await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

        self.lab.stack.callback((await asyncio.start_server(relay, "127.0.0.1", self._port)).close)

"""A real kube-apiserver on loopback. It has controllers and nodes only if they are started."""

import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path

import aiohttp
import trustme
import yaml

from nats_balance.demo.servers import eventually
from tests.deploy.chart import NAMESPACE, helm
from tests.shipped.files import run
from tests.support.processes import running
from tests.support.programs import need


class Kubernetes:
    def __init__(self, folder):
        self._kubectl = [need("kubectl", only_on_x86=True), f"--cache-dir={folder / 'cache'}"]
        self._kubeconfig = folder / "kubeconfig"
        # Nothing of the developer's own setup, so that no command can reach a real cluster.
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(self._kubeconfig),
        }

    @classmethod
    async def start(cls, lab, *api_server_flags):
        self, folder = cls(lab.folder), lab.folder
        etcd, peer = (f"http://127.0.0.1:{lab.ports.take()}" for _ in range(2))
        port, token, authority = lab.ports.take(), secrets.token_hex(), trustme.CA()
        certificate = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._write_kubeconfig(f"https://127.0.0.1:{port}", folder / "ca.pem", token)
        self.port, self.authority_file = port, folder / "ca.pem"
        self._session = await lab.stack.enter_async_context(
            aiohttp.ClientSession(
                f"https://127.0.0.1:{port}",
                connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self.authority_file)),
                headers={"Authorization": f"Bearer {token}"},
            )
        )
        commands = {
            "etcd": [
                f"--data-dir={folder / 'etcd'}",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
            ],
            "kube-apiserver": [
                f"--etcd-servers={etcd}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                f"--secure-port={port}",
                f"--tls-cert-file={folder / 'cert.pem'}",
                f"--tls-private-key-file={folder / 'key.pem'}",
                f"--token-auth-file={folder / 'tokens.csv'}",
                f"--service-account-key-file={folder / 'key.pem'}",
                f"--service-account-signing-key-file={folder / 'key.pem'}",
                "--service-account-issuer=test",
                "--service-cluster-ip-range=192.0.2.0/24",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                *api_server_flags,
            ],
        }
        # Older etcd builds refuse to start on Arm without this.
        environment = os.environ | {"ETCD_UNSUPPORTED_ARCH": "arm64"}
        for name, flags in commands.items():
            program = need(name, only_on_x86=True)
            lab.stack.enter_context(running(folder / f"{name}.log", program, *flags, env=environment))

        async def ready():
            return self.attempt("get", "--raw=/readyz").returncode == 0

        await eventually(ready, "the API server")
        return self

    async def start_controllers(self, lab, nodes):
        """Those that evictions and a StatefulSet's rollout need, and the scheduler."""
        commands = {
            "kube-controller-manager": [
                "--controllers=statefulset,disruption,serviceaccount",
                "--use-service-account-credentials",
            ],
            "kube-scheduler": [],
        }
        for name, flags in commands.items():
            shared = (f"--kubeconfig={self._kubeconfig}", "--leader-elect=false", "--secure-port=0")
            program = need(name, only_on_x86=True)
            lab.stack.enter_context(running(lab.folder / f"{name}.log", program, *shared, *flags))
        room = {"cpu": "4", "memory": "8Gi", "pods": "20"}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        for name in (f"node-{number}" for number in range(nodes)):
            await self.api("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
            await self.api("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})

    async def api(self, method, path, body=None):
        """None if the object has gone or been replaced."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        async with self._session.request(method, path, json=body, headers={"Content-Type": kind}) as reply:
            assert reply.ok or reply.status in (404, 409, 422), await reply.text()
            return await reply.json() if reply.ok else None

    def shell(self, line):
        """Run a line as a user would paste it."""
        path = f"{Path(self._kubectl[0]).parent}{os.pathsep}{self._environment['PATH']}"
        environment = self._environment | {"PATH": path}
        return subprocess.run(["sh", "-c", line], env=environment, capture_output=True, text=True, check=True)

    def _write_kubeconfig(self, server, authority, token):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "test", "cluster": {"server": server, "certificate-authority": str(authority)}}
            ],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}
            ],
            "current-context": "test",
        }
        self._kubeconfig.touch(0o600)
        self._kubeconfig.write_text(yaml.safe_dump(config))

    def attempt(self, *arguments, input=None):
        command = [*self._kubectl, *arguments]
        return subprocess.run(command, input=input, env=self._environment, capture_output=True, text=True)

    def kubectl(self, *arguments, input=None):
        return run(*self._kubectl, *arguments, input=input, env=self._environment)

    def helm(self, *arguments, input=None):
        return run(helm(), *arguments, input=input, env=self._environment)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

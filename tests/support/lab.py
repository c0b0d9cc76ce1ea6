"""Real servers, clients and exporters for one test, all cleaned up after it."""

import contextlib
import socket

import nats

from nats_balance.demo.jetstream import JetStream, connected
from nats_balance.demo.servers import LocalServer, Ports, join, start_all, until_formed
from tests.support.exporter import Watcher, daemon
from tests.support.programs import missing


class Cluster(list):
    def named(self, name):
        return next(server for server in self if server.name == name)

    def without(self, *names):
        return Cluster(server for server in self if server.name not in names)

    @property
    def urls(self):
        return [server.monitor_url for server in self]

    @property
    def names(self):
        return [server.name for server in self]

    async def meta_leader(self):
        await until_formed(self)
        return (await self[0].get("jsz"))["meta_cluster"]["leader"]


class Lab:
    def __init__(self, folder, program, backend=LocalServer):
        self.folder, self.program, self._backend = folder, program, backend
        self.stack = contextlib.AsyncExitStack()
        self.ports = self.stack.enter_context(contextlib.closing(Ports()))

    def server(self, name, program=None, host="127.0.0.1", subfolder=""):
        """Not started yet, so that its settings can be changed."""
        server = self._backend(name, program or self.program, self.folder / subfolder, self.ports, host)
        self.stack.callback(server.kill)
        return server

    def servers(self, size, cluster="east", prefix="n"):
        """Joined but not started. Each has its own name as a tag, for placing streams."""
        servers = Cluster(self.server(f"{prefix}{number}", subfolder=cluster) for number in range(size))
        join(cluster, servers)
        for server in servers:
            server.settings["server_tags"] = [f"is:{server.name}"]
        return servers

    async def start(self, servers):
        await start_all(servers)
        return servers

    async def cluster(self, size=3, **names):
        return await self.start(self.servers(size, **names))

    async def client(self, servers, user="shop"):
        return await self.stack.enter_async_context(connected(servers, user))

    async def client_by_creds(self, servers, file, **options):
        """Logs in to each server first: one that is still loading an account refuses or misses requests."""
        for server in reversed(servers):
            client = await nats.connect(
                f"{server.host}:{server.client_port}", user_credentials=str(file), **options
            )
            self.stack.push_async_callback(client.close)
        return JetStream(client)

    def watch(self, targets, **settings):
        watcher = Watcher(targets, **settings)
        self.stack.push_async_callback(watcher.monitor.close)
        return watcher

    def daemon(self, *arguments, **options):
        return self.stack.enter_context(daemon(self.folder, *arguments, **options))


def link_by_gateways(lab, clusters):
    ports = {server.name: lab.ports.take() for cluster in clusters.values() for server in cluster}
    gateways = [
        {"name": name, "urls": [f"nats://127.0.0.1:{ports[s.name]}" for s in cluster]}
        for name, cluster in clusters.items()
    ]
    for name, cluster in clusters.items():
        for server in cluster:
            server.settings["gateway"] = {
                "name": name,
                "listen": f"127.0.0.1:{ports[server.name]}",
                "gateways": gateways,
            }


def pods(lab, size):
    """Servers on their own addresses that share a monitoring port, as in Kubernetes."""
    try:
        socket.create_server(("127.0.0.2", 0)).close()
    except OSError:
        missing("this machine has only one loopback address")
    servers = Cluster(lab.server(f"nats-{n}", host=f"127.0.0.{n + 2}") for n in range(size))
    port = lab.ports.take()
    for server in servers:
        server.monitor_port, server.settings["http"] = port, f"{server.host}:{port}"
    join("nats", servers)
    return servers

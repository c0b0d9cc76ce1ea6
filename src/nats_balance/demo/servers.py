"""Starts and stops local nats-server processes."""

import asyncio
import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

from nats_balance.common.failures import UserError

T = TypeVar("T")
Settings = dict[str, Any]
TIMEOUT = 90
_OVERLOOKED_AFTER = 12

ACCOUNTS: Settings = {
    "SYS": {"users": [{"user": "sys", "password": "sys"}]},
    "SHOP": {"jetstream": "enabled", "users": [{"user": "shop", "password": "shop"}]},
    "BANK": {"jetstream": "enabled", "users": [{"user": "bank", "password": "bank"}]},
}


class LocalClusterError(UserError):
    """The local servers did not do what was asked of them."""


async def eventually(condition: Callable[[], Awaitable[T | None]], what: str, timeout: float = TIMEOUT) -> T:
    """The first true result of `condition`."""
    deadline = asyncio.get_running_loop().time() + timeout
    while not (result := await condition()):
        if asyncio.get_running_loop().time() > deadline:
            raise LocalClusterError(f"waited {timeout:g} s in vain for {what}")
        await asyncio.sleep(0.1)
    return result


class Ports:
    """Hands out free ports, and keeps other users of this class off them until closed."""

    def __init__(self) -> None:
        self._claims: list[socket.socket] = []

    def take(self) -> int:
        while True:
            # Below the range for outgoing connections, so a stopped server finds its port free again.
            port = random.SystemRandom().randrange(12000, 32000)
            claim = socket.socket(type=socket.SOCK_DGRAM)
            try:
                claim.bind(("127.0.0.1", port))
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
            else:
                self._claims.append(claim)
                return port

    def close(self) -> None:
        for claim in self._claims:
            claim.close()


@cache
def _environment_for(program: Path) -> dict[str, str]:
    """From 2.10.23, a race between two threads can start a 2.10 server unable to send Raft messages."""
    version = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    return {"GOMAXPROCS": "1"} if b"v2.10." in version else {}


class LocalServer:
    def __init__(self, name: str, program: Path, folder: Path, ports: Ports, host: str = "127.0.0.1") -> None:
        self.name, self.program, self.folder, self.host = name, program, folder / name, host
        self.client_port, self.monitor_port, self.route_port = ports.take(), ports.take(), ports.take()
        self.process: subprocess.Popen[bytes] | None = None
        self.settings: Settings = {
            "server_name": name,
            "listen": f"{host}:{self.client_port}",
            "http": f"{host}:{self.monitor_port}",
            "log_file": str(self.folder / "log"),
            "jetstream": {"store_dir": str(self.folder), "max_file_store": 2**30, "max_memory_store": 2**28},
            "accounts": json.loads(json.dumps(ACCOUNTS)),
            "system_account": "SYS",
        }

    @property
    def monitor_url(self) -> str:
        return f"http://{self.host}:{self.monitor_port}"

    def client_url(self, user: str) -> str:
        return f"nats://{user}:{user}@{self.host}:{self.client_port}"

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def write_config(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / "nats.conf"
        file.write_text(json.dumps(self.settings, indent=1, ensure_ascii=False))
        return file

    def start(self) -> None:
        config = self.write_config()
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, "-c", config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | _environment_for(self.program),
            )

    def send(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGINT) -> None:
        if self.process:
            self.process.send_signal(number)
            self.process.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    async def get(self, page: str) -> Any:
        """A monitoring page, or None while it does not answer with success."""
        if self.process and not self.running:
            tail = (self.folder / "log").read_text(errors="replace")[-500:]
            raise LocalClusterError(f"{self.name} has exited; its log ends with: {tail}")
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            timeout = aiohttp.ClientTimeout(total=5)
            async with aiohttp.request("GET", f"{self.monitor_url}/{page}", timeout=timeout) as response:
                return await response.json(content_type=None) if response.ok else None
        return None


def join(cluster: str, servers: Sequence[LocalServer]) -> None:
    """Configure the servers as one cluster."""
    # Each lists itself too: the number of routes is its first guess at the meta group's size.
    routes = [f"nats://{server.host}:{server.route_port}" for server in servers]
    for server in servers:
        server.settings["cluster"] = {
            "name": cluster,
            "listen": f"{server.host}:{server.route_port}",
            "routes": routes,
        }


async def until_formed(servers: Sequence[LocalServer], timeout: float = TIMEOUT) -> None:
    """Wait until the servers are healthy, and their meta leader sees all of them current."""

    async def formed() -> bool:
        led = False
        for server in servers:
            jsz = await server.get("healthz") and await server.get("jsz")
            if not jsz:
                return False
            meta = jsz.get("meta_cluster", {})
            if meta.get("leader") == server.name:
                current = {
                    peer["name"]
                    for peer in meta.get("replicas", [])
                    if peer["current"] and not peer.get("offline")
                }
                led = current | {server.name} >= {other.name for other in servers}
        return led or "cluster" not in servers[0].settings

    await eventually(formed, "the servers to form a cluster", timeout)


async def start_all(servers: Sequence[LocalServer]) -> None:
    """Start new servers, and wait until they have formed their cluster."""
    for server in servers:
        server.start()
    await until_admitted(servers)


async def until_admitted(servers: Sequence[LocalServer]) -> None:
    """For servers of which some are new, and hold nothing yet."""
    for _ in range(TIMEOUT // _OVERLOOKED_AFTER):
        with contextlib.suppress(LocalClusterError):
            await until_formed(servers, _OVERLOOKED_AFTER)
            return
        for server in await _overlooked(servers):
            server.kill()
            shutil.rmtree(server.folder / "jetstream", ignore_errors=True)
            server.start()
    await until_formed(servers, _OVERLOOKED_AFTER)


async def _overlooked(servers: Sequence[LocalServer]) -> list[LocalServer]:
    """The meta leader has never heard from these. With one thread that is rare, and still possible."""
    for server in servers:
        meta = (await server.get("jsz") or {}).get("meta_cluster", {})
        if meta.get("leader") == server.name:
            peers = {server.name, *(peer["name"] for peer in meta.get("replicas", []))}
            return [other for other in servers if other.name not in peers]
    return []

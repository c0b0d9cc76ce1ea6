"""Clusters and commands for the tests that move streams."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections import Counter

from nats_balance.demo.servers import LocalClusterError, eventually, until_admitted, until_formed
from tests.support import damage
from tests.support.exporter import COMMAND
from tests.support.health import NO_ANSWER, health_error
from tests.support.partition import Network
from tests.support.workload import ask_the_api

BYTES_PER_SECOND = 10**6


async def grown(lab, servers, first, fill):
    """The first servers form a cluster, which `fill(client)` puts streams in. Then the others join."""
    old = type(servers)(servers[:first])
    routes = {server.name: server.settings["cluster"]["routes"] for server in old}
    for server in old:
        # Their number is its guess at the meta group's size.
        server.settings["cluster"]["routes"] = routes[server.name][:first]
    shop = await lab.client(await lab.start(old))
    await fill(shop)
    for server in servers[first:]:
        server.start()
        await until_admitted(servers[: servers.index(server) + 1])
    return shop


async def slow_cluster(lab, seconds, replicas=3):
    """Stream BIG is on n0 and takes that long to copy. n3 is the only server that it can move to."""
    servers = lab.servers(4)
    network = await Network.between(lab, servers)
    for server in servers:
        server.settings["jetstream"]["max_outstanding_catchup"] = 2**17
        if server.name in ("n0", "n3") or replicas > 1:
            server.settings["server_tags"] += ["allowed"]

    async def fill(shop):
        await shop.add_stream("BIG", replicas, placement={"tags": ["allowed"]})
        for _ in range(seconds * 50):
            # Random, because the server compresses what it copies.
            await shop.publish("BIG", os.urandom(BYTES_PER_SECOND // 50))

    shop = await grown(lab, servers, 3, fill)
    if replicas > 1:
        # So that the copy's source stays when n0 drops out.
        await shop.lead_from("n1", "BIG")
    # Raft sends its log 2 MiB at a time. Slowed, that blocks the route for so long that n3 seems gone.
    network.slows_raft_log = False
    network.bytes_per_second = BYTES_PER_SECOND
    return servers, shop, network


async def until_copying(server, stream="BIG"):
    async def has_some():
        copy = await damage.own_copy(server, stream)
        return copy and copy["state"]["messages"]

    await eventually(has_some, f"{server.name} to begin its copy of {stream}")


async def until_copying_is_given_up(sources):
    """For 30 s, a copy to a dead server uses up its source's allowance. On 2.10 the next then never ends."""

    async def given_up():
        return any("'SHOP > BIG' stalled" in (server.folder / "log").read_text() for server in sources)

    # A source that has dropped the stream meanwhile logs nothing.
    with contextlib.suppress(LocalClusterError):
        await eventually(given_up, "the source to give up", timeout=35)


@contextlib.contextmanager
def held_back(network):
    """Copying is slower still, so that it outlasts commands on a busy machine."""
    network.bytes_per_second = BYTES_PER_SECOND // 3
    yield
    network.bytes_per_second = BYTES_PER_SECOND


async def streams_held(**accounts):
    facts = await ask_the_api(**accounts)
    return Counter(name for fact in facts if not fact.consumer for name in fact.members)


async def remove(lab, cluster, server):
    """As the guide to retiring a server does it."""
    await asyncio.to_thread(server.stop)
    system = await lab.client(cluster.without(server.name), "sys")
    await system.insist("SERVER.REMOVE", {"peer": server.name})
    await until_formed(cluster.without(server.name))


@contextlib.asynccontextmanager
async def applying(*arguments):
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "apply", "--yes", *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGKILL)
            await process.wait()


async def until_said(process, words):
    said = ""
    while words not in said:
        line = await process.stdout.readline()
        assert line, said
        said += line.decode()
    return said


async def keep_streams_off(server):
    await reload_with_tags(server, [*server.settings.get("server_tags", ()), "!jetstream"])


async def reload_with_tags(server, tags):
    log, done = server.folder / "log", "Reloaded server configuration"
    before = log.read_text().count(done)
    server.settings["server_tags"] = tags
    server.write_config()
    server.send(signal.SIGHUP)

    async def reloaded():
        # Before 2.12, /varz shows the tags of its first reading until the server restarts.
        return log.read_text().count(done) > before

    await eventually(reloaded, f"{server.name} to reload its tags")


async def start_again(server):
    """After a kill, 2.10 sometimes never gets current with the meta leader, until its next restart."""

    async def follows_the_meta_leader():
        error = await health_error(server)
        return error != NO_ANSWER and "meta leader" not in error

    for _ in range(4):
        server.start()
        with contextlib.suppress(LocalClusterError):
            return await eventually(follows_the_meta_leader, "the meta group", timeout=20)
        server.stop()
    raise AssertionError(f"{server.name} does not get current with the meta leader")


async def update(account, stream, **changes):
    config = (await account.insist(f"STREAM.INFO.{stream}"))["config"]
    await account.insist(f"STREAM.UPDATE.{stream}", config | changes)


def untagged(servers):
    for server in servers:
        del server.settings["server_tags"]
    return servers

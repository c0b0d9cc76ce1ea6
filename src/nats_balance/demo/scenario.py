"""A five-server cluster with problems in it."""

import asyncio
import contextlib
import itertools
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from nats_balance.demo.damage import SMALL_BLOCKS, lose_block
from nats_balance.demo.jetstream import JetStream, connected
from nats_balance.demo.servers import LocalServer, Ports, eventually, join, start_all, until_formed

ZONES = ("a", "b", "c", "d", "e")
"""A zone for each server lets any of them be emptied, and lets all hold as many streams."""
STORAGE_LIMIT = 64 * 2**20
DAMAGED_STREAM = "INVOICES"
_REGIONS = [f"REGION_{number}" for number in range(1, 15)]
_STALL_SECONDS = 8
_HOT_STREAMS, _MESSAGES_A_TICK, _TICK_SECONDS = 3, 6, 0.1


@contextlib.asynccontextmanager
async def demo_cluster(program: Path) -> AsyncIterator[list[LocalServer]]:
    with (
        tempfile.TemporaryDirectory(prefix="nats-balance-demo-") as folder,
        contextlib.closing(Ports()) as ports,
    ):
        servers = [
            LocalServer(f"nats-{number}", program, Path(folder), ports) for number in range(len(ZONES))
        ]
        join("demo", servers)
        for server, zone in zip(servers, ZONES, strict=True):
            # A tag of its own lets a plan steer a stream to it.
            server.settings["server_tags"] = [f"az:{zone}", f"server:{server.name}"]
            server.settings["jetstream"] |= {"max_file_store": STORAGE_LIMIT, "unique_tag": "az:"}
        try:
            await start_all(servers)
            async with connected(servers, "shop") as shop, connected(servers, "bank") as bank:
                await _damage_a_copy(shop, servers)
                await _pile_up_leaders(shop, bank, servers[0].name)
                await _pile_up_storage(bank, servers[1].name)
            yield servers
        finally:
            for server in servers:
                server.kill()


async def _damage_a_copy(shop: JetStream, servers: Sequence[LocalServer]) -> None:
    await shop.add_stream(DAMAGED_STREAM, max_bytes=SMALL_BLOCKS["max_bytes"])
    for _ in range(45):
        await shop.publish(DAMAGED_STREAM, bytes(2000))
    name = max(follower["name"] for follower in (await shop.group(DAMAGED_STREAM))["replicas"])
    victim = next(server for server in servers if server.name == name)
    await eventually(lambda: _holds(victim, 45), f"{name} to store {DAMAGED_STREAM}")
    await asyncio.to_thread(victim.stop)
    lose_block(victim, DAMAGED_STREAM)
    victim.start()
    await until_formed(servers)


async def _holds(server: LocalServer, messages: int) -> bool:
    return bool((await server.get("jsz") or {}).get("messages") == messages)


async def _pile_up_leaders(shop: JetStream, bank: JetStream, server: str) -> None:
    """As after a rolling restart, one server leads every stream of the shop that it has a copy of."""
    for stream in ("PAYMENTS", "LEDGER", "REFUNDS", "AUDIT"):
        await bank.add_stream(stream)
        for number in range(3):
            await bank.add_consumer(stream, f"reader-{number}")
        await _fill(bank, stream, mebibytes=1)
    for stream in (*_REGIONS, "ORDERS"):
        await shop.add_stream(stream, max_msgs=1000)
        group = await shop.group(stream)
        if server in (follower["name"] for follower in group.get("replicas", [])):
            await shop.lead_from(server, stream)
    leader = (await shop.group("ORDERS"))["leader"]
    for number in range(12):
        await shop.add_consumer("ORDERS", f"worker-{number}")
        if number < 9:
            await shop.lead_from(leader, "ORDERS", f"worker-{number}")


async def _pile_up_storage(bank: JetStream, server: str) -> None:
    for stream in (f"ARCHIVE_{number}" for number in range(1, 6)):
        await bank.add_stream(stream, replicas=1, placement={"tags": [f"server:{server}"]})
        await _fill(bank, stream, mebibytes=6)
        # Without its placement, it stays where it is, and is free to move.
        await bank.insist(
            f"STREAM.UPDATE.{stream}", {"name": stream, "subjects": [stream], "num_replicas": 1}
        )


async def _fill(account: JetStream, stream: str, mebibytes: int) -> None:
    for _ in range(mebibytes * 4):
        await account.publish(stream, bytes(2**18))


async def keep_busy(servers: Sequence[LocalServer]) -> None:
    """A few streams get most of the messages, and one server leads them."""
    async with connected(servers, "shop") as shop:
        hot = [name for name in _REGIONS if (await shop.group(name))["leader"] == servers[0].name][
            :_HOT_STREAMS
        ]
        for tick in itertools.count():
            for stream in (*hot * _MESSAGES_A_TICK, _REGIONS[tick % len(_REGIONS)]):
                await shop.client.publish(stream, b"an order")
            await asyncio.sleep(_TICK_SECONDS)


async def stall_now_and_then(server: LocalServer, every: float) -> None:
    """For long enough that its groups elect other leaders."""
    await asyncio.sleep(every / 4)
    while True:
        server.send(signal.SIGSTOP)
        try:
            await asyncio.sleep(_STALL_SECONDS)
        finally:
            server.send(signal.SIGCONT)
        await asyncio.sleep(every)

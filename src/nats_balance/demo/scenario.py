"""A five-server cluster with problems in it."""

import asyncio
import contextlib
import itertools
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from nats_balance.demo.jetstream import JetStream, connected
from nats_balance.demo.servers import LocalServer, Ports, join, start_all

ZONES = ("a", "a", "b", "b", "c")
STORAGE_LIMIT = 64 * 2**20
_TAGS = (["core"], ["edge"], ["core"], ["edge"], ["core", "edge"])
_PILED_UP = [f"REGION_{number}" for number in range(1, 11)]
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
        for server, zone, tags in zip(servers, ZONES, _TAGS, strict=True):
            server.settings["server_tags"] = [f"az:{zone}", *tags]
            server.settings["jetstream"] |= {"max_file_store": STORAGE_LIMIT, "unique_tag": "az:"}
        try:
            await start_all(servers)
            async with connected(servers, "shop") as shop, connected(servers, "bank") as bank:
                await _make_problems(shop, bank, hot=servers[0].name)
            yield servers
        finally:
            for server in servers:
                server.kill()


async def _make_problems(shop: JetStream, bank: JetStream, hot: str) -> None:
    for stream in (*_PILED_UP, "ORDERS"):
        await shop.add_stream(stream, placement={"tags": ["core"]}, max_msgs=1000)
        await shop.lead_from(hot, stream)
    for number in range(12):
        await shop.add_consumer("ORDERS", f"worker-{number}")
        if number < 9:
            await shop.lead_from(hot, "ORDERS", f"worker-{number}")
    for stream in ("PAYMENTS", "LEDGER", "REFUNDS", "AUDIT"):
        # Pinned, so that every server holds enough for `apply` to even the leaders out.
        await bank.add_stream(stream, placement={"tags": ["edge"]})
        for number in range(3):
            await bank.add_consumer(stream, f"reader-{number}")
        await _fill(bank, stream, mebibytes=1)
    await bank.add_stream("ARCHIVE", replicas=1)
    await _fill(bank, "ARCHIVE", mebibytes=40)


async def _fill(account: JetStream, stream: str, mebibytes: int) -> None:
    for _ in range(mebibytes * 4):
        await account.publish(stream, bytes(2**18))


async def keep_busy(servers: Sequence[LocalServer]) -> None:
    """A few streams get most of the messages, and one server leads them."""
    async with connected(servers, "shop") as shop:
        for tick in itertools.count():
            hot = _PILED_UP[:_HOT_STREAMS] * _MESSAGES_A_TICK
            for stream in (*hot, _PILED_UP[tick % len(_PILED_UP)]):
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

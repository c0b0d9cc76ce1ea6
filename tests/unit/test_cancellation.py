"""Ctrl-C is a cancellation. It must stop the work in whichever turn of the event loop it comes."""

import asyncio
import contextlib
import itertools
from types import SimpleNamespace

import pytest

from nats_balance.config.access import NatsLogin
from nats_balance.config.targets import parse_target
from nats_balance.demo.jetstream import connected
from nats_balance.transport.system import nats_client


async def answer_everything(reader, writer):
    writer.write(b'INFO {"max_payload": 1024}\r\n')
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        async for line in reader:
            if line.startswith(b"PING"):
                writer.write(b"PONG\r\n")
            elif line.startswith(b"PUB"):
                writer.write(b'MSG %s 1 9\r\n{"seq":1}\r\n' % line.split()[2])


@pytest.fixture
async def url():
    """A server in the test's own event loop, so that each reply comes in a known turn."""
    server = await asyncio.start_server(answer_everything, "127.0.0.1", 0)
    with contextlib.closing(server):
        yield f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def turns_that_lose_a_cancellation(work):
    lost = []
    for turns in itertools.count(1):
        task = asyncio.create_task(work())
        for _ in range(turns):
            await asyncio.sleep(0)
        if not task.cancel():
            break
        await asyncio.wait([task])
        if not task.cancelled():
            lost.append(turns)
    # It ended before this cancellation, and must have worked.
    task.result()
    return lost


async def test_connecting_can_be_cancelled(url):
    async def connect():
        await nats_client.close(await nats_client.connect(parse_target(url), NatsLogin(), 30))

    assert await turns_that_lose_a_cancellation(connect) == []


async def test_the_setting_up_of_the_demo_can_be_cancelled(url):
    async def set_up():
        async with connected([SimpleNamespace(client_url=lambda _user: url)], "shop") as shop:
            await shop.request("STREAM.INFO.S")
            await shop.publish("S", b"")

    assert await turns_that_lose_a_cancellation(set_up) == []

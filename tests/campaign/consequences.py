"""Does what an answer allows, and says what went wrong. Each returns an empty list for a true answer."""

import asyncio
import contextlib

from nats_balance.demo.servers import LocalClusterError, eventually
from tests.campaign.world import TIMEOUT
from tests.support import damage


async def of_yes(world, server, members):
    """Stops the server. Each of its streams must take a write, return every message, and run its consumer."""
    server.kill()
    streams = [stream for stream in world.configs if server.name in members[stream]]
    async with world.clients() as clients:
        troubles = await asyncio.gather(
            _meta_works(clients), *(_stream_works(world, clients, stream) for stream in streams)
        )
    return [trouble for trouble in troubles if trouble]


async def of_removal(world, server):
    """Destroys the server's disk, which must have held no stream. Then every stream must work."""
    held = [stream for stream in world.configs if damage.stream_folder(server, stream).exists()]
    troubles = await of_yes(world, server, {stream: {server.name} for stream in world.configs})
    damage.wipe(server)
    return [*troubles, *(f"it held {stream}" for stream in held)]


async def _meta_works(clients):
    async def answers():
        return any(
            "streams" in reply
            for reply in await asyncio.gather(
                *(client.request("STREAM.NAMES", timeout=1) for client in clients)
            )
        )

    with contextlib.suppress(LocalClusterError):
        await eventually(answers, "a meta leader", TIMEOUT)
        return ""
    return "the meta group has no leader"


async def _stream_works(world, clients, stream):
    async def read_back():
        for client in clients:
            if (
                await world.publish(client, stream)
                and (lost := await world.lost_messages(client, stream)) is not None
            ):
                return [lost]
        return None

    async def consumer_is_led():
        replies = await asyncio.gather(
            *(client.request(f"CONSUMER.INFO.{stream}.c", timeout=1) for client in clients)
        )
        return any(reply.get("cluster", {}).get("leader") for reply in replies)

    try:
        (lost,) = await eventually(read_back, f"{stream} to take a write", TIMEOUT)
        await eventually(consumer_is_led, f"the consumer of {stream} to have a leader", TIMEOUT)
    except LocalClusterError as error:
        return str(error)
    return f"{stream} has lost {len(lost)} acknowledged messages" if lost else ""


async def of_ok(world, members):
    """Each copy in turn leads, and must return every message."""
    troubles = await asyncio.gather(
        *(_every_copy_leads(world, stream, members[stream]) for stream in world.configs)
    )
    return [trouble for trouble in troubles if trouble]


async def _every_copy_leads(world, stream, members):
    if not members:
        return f"{stream} runs nowhere"
    for name in sorted(members):

        async def read_back(name=name):
            await world.shop.lead_from(name, stream)
            lost = await world.lost_messages(world.shop, stream)
            return None if lost is None else [lost]

        try:
            async with asyncio.timeout(2 * TIMEOUT):
                (lost,) = await eventually(read_back, "its messages")
        except (LocalClusterError, TimeoutError):
            return f"the copy of {stream} on {name} cannot lead"
        if lost:
            return f"the copy of {stream} on {name} has lost {len(lost)} acknowledged messages"
    return ""

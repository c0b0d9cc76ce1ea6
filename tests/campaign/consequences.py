"""Does what an answer allows, and says what went wrong. Each returns an empty list for a true answer."""

import asyncio
import contextlib

from nats_balance.demo.damage import stream_folder
from nats_balance.demo.servers import LocalClusterError, eventually
from tests.campaign.world import TIMEOUT
from tests.support import damage


async def of_yes(world, server, members, accepted=(), upgrade=None):
    """Kills the server, and starts it again. With `upgrade`, stops it and starts that program.

    Meanwhile each of its streams with a quorum to keep must take a write, return every message, and run its
    consumer. The R1 and R2 streams may pause, and must then have every message. A stream that too few
    others run, and this server not at all, has stopped already.
    """
    runners = await world.runners()
    streams = [own for own in await world.intact() if server.name in members[own] and own not in accepted]
    pausing = [stream for stream in streams if len(members[stream]) < 3]
    stopped = [
        own
        for own in streams
        if server.name not in runners[own] and 2 * len(runners[own]) <= len(members[own])
    ]
    await asyncio.to_thread(server.stop if upgrade else server.kill)
    troubles = await _all_works(world, [stream for stream in streams if stream not in (*pausing, *stopped)])
    server.program = upgrade or server.program
    server.start()
    world.network.heal()
    live = {own.name for own in world.live}
    for stream in (own for own in pausing if world.ledger[own]):
        if members[stream] <= live:
            troubles.append(await _has_every_message(world, stream))
        elif world.kinds[stream].config.get("storage") == "memory":
            troubles.append(f"it had the only copy of {stream} in memory")
    return [trouble for trouble in troubles if trouble]


async def of_removal(world, server):
    """Destroys the server's disk, which must have held no stream. Then every stream must work."""
    held = {stream for stream in world.kinds if stream_folder(server, stream).exists()}
    held |= (await world.copies()).get(server.name, {}).keys()
    streams = [stream for stream in await world.intact() if world.kinds[stream].replicas > 2]
    server.kill()
    troubles = await _all_works(world, streams)
    damage.wipe(server)
    return [*troubles, *(f"it held {stream}" for stream in held)]


async def _all_works(world, streams):
    async with world.clients() as clients:
        troubles = await asyncio.gather(
            _meta_works(clients), *(_stream_works(world, clients, stream) for stream in streams)
        )
    return [trouble for trouble in troubles if trouble]


async def _has_every_message(world, stream):
    async def read_back():
        lost = await world.lost_messages(world.shop, stream)
        return None if lost is None else [lost]

    try:
        (lost,) = await eventually(read_back, f"{stream} to come back", TIMEOUT)
    except LocalClusterError as error:
        return str(error)
    return f"{stream} has lost {len(lost)} acknowledged messages" if lost else ""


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


async def _is_led(client, subject):
    return (await client.request(subject, timeout=1)).get("cluster", {}).get("leader")


async def _stream_works(world, clients, stream):
    kind = world.kinds[stream]

    async def read_back():
        for client in clients:
            if kind.takes_writes:
                works = await world.publish(client, stream)
            else:
                works = await _is_led(client, f"STREAM.INFO.{stream}")
            if works and (lost := await world.lost_messages(client, stream)) is not None:
                return [lost]
        return None

    async def consumer_is_led():
        led = (_is_led(client, f"CONSUMER.INFO.{stream}.c") for client in clients if kind.consumers)
        return not kind.consumers or any(await asyncio.gather(*led))

    try:
        (lost,) = await eventually(read_back, f"{stream} to take a write", TIMEOUT)
        await eventually(consumer_is_led, f"the consumer of {stream} to have a leader", TIMEOUT)
    except LocalClusterError as error:
        return str(error)
    return f"{stream} has lost {len(lost)} acknowledged messages" if lost else ""


async def of_ok(world, members):
    """Each copy in turn leads, and must return every message."""
    troubles = await asyncio.gather(
        *(_every_copy_leads(world, stream, members[stream]) for stream in await world.intact())
    )
    return [trouble for trouble in troubles if trouble]


async def of_identical(world, streams):
    """The same, for the streams that `verify` has called so."""
    members = await world.members()
    troubles = await asyncio.gather(*(_every_copy_leads(world, own, members[own]) for own in streams))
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

"""Each fault hits one server, and returns what undoes it."""

import asyncio
import contextlib

from nats_balance.demo.damage import lose_block, stream_folder
from nats_balance.demo.servers import eventually
from tests.campaign.streams import RESERVED_BYTES
from tests.support import damage
from tests.support.moving import applying


def _restart(server, meanwhile=lambda: None):
    # A kill, because a clean stop of a server that cannot write or is cut off can hang.
    server.kill()
    meanwhile()
    server.start()


async def kill(world, victim, chance):
    victim.kill()
    return lambda: None


async def restart(world, victim, chance):
    await asyncio.to_thread(victim.stop)
    victim.start()
    return lambda: None


async def freeze(world, victim, chance):
    damage.freeze(victim)
    world.frozen.add(victim.name)

    def thaw():
        damage.thaw(victim)
        world.frozen.remove(victim.name)

    return thaw


async def cut_route(world, victim, chance):
    world.network.cut(victim.name, chance.choice(world.cluster.without(victim.name).names))
    return world.network.heal


async def wiped_store(world, victim, chance):
    _restart(victim, lambda: damage.wipe(victim))
    return lambda: None


async def lost_block(world, victim, chance):
    held = [stream for stream in ("A", "B") if await damage.own_copy(victim, stream)]
    if not held:
        return await restart(world, victim, chance)
    stream = chance.choice(held)
    group = (await damage.own_copy(victim, stream))["cluster"]
    await asyncio.to_thread(victim.stop)
    lose_block(victim, stream, chance.choice(("first", "middle", "middle", "last")))
    victim.start()

    def set_aside():
        # Following a no's advice may have rebuilt the copy already, in another Raft group.
        if damage.raft_folder(victim, group).exists() and stream_folder(victim, stream).exists():
            damage.set_aside(victim, stream, group)

    return lambda: _restart(victim, set_aside)


async def write_error(world, victim, chance):
    damage.fail_writes_beyond(victim, 1000)
    # Nothing can show a disk that has not been written to.
    written = [stream for stream, kind in world.kinds.items() if kind.takes_writes and not kind.is_fragile]
    await asyncio.gather(*(world.publish(world.shop, stream) for stream in written))
    # On 2.10 a restart alone can leave its copies damaged.
    return lambda: _restart(victim, lambda: damage.wipe(victim))


async def scaling(world, victim, chance):
    async def scale(replicas):
        body = {"name": "SCALED", "subjects": ["SCALED"], "num_replicas": replicas}
        await world.shop.insist("STREAM.UPDATE.SCALED", body)

    async def alone():
        return sum(bool(messages) for messages in await damage.messages_on(world.cluster, "SCALED")) == 1

    await scale(1)
    await eventually(alone, "the stream to scale down")
    await scale(3)
    return lambda: None


async def changed_config(world, victim, chance):
    section, key, value = chance.choice(
        [
            (victim.settings["jetstream"], "max_file_store", RESERVED_BYTES // 2),
            (victim.settings["accounts"]["SHOP"], "jetstream", "disabled"),
        ]
    )
    before = section[key]
    await asyncio.to_thread(victim.stop)
    section[key] = value
    victim.start()
    world.config_fixes[victim.name] = lambda: section.update({key: before})
    return lambda: _restart(victim, lambda: section.update({key: before}))


async def slow_move(world, victim, chance):
    """By hand, and to wherever the server likes. It takes about 15 s."""
    holders = [server for server in world.cluster if await damage.own_copy(server, "SCALED")]
    world.network.bytes_per_second = 300_000
    await world.shop.request("ACCOUNT.STREAM.MOVE.SHOP.SCALED", {"server": chance.choice(holders).name})
    return world.network.heal


async def evacuation(world, victim, chance):
    """`apply` is killed, unless it has ended by then."""
    async with applying(victim.client_url("sys"), "--evacuate", victim.name, "--pace", "0") as process:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), chance.choice((6, 12, 120, 120)))
    return lambda: None


OF_MOVES = (slow_move, evacuation)
OF_DATA = (wiped_store, lost_block, lost_block, write_error, scaling, changed_config)
"""At most one in a round: two could destroy every copy of a message, which no monitor can see."""
OF_CONTACT = (kill, restart, freeze, cut_route)

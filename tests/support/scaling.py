"""Changes a stream's number of replicas."""

import asyncio

from nats_balance.demo.servers import eventually
from tests.support import damage
from tests.support.workload import meta_leader_among


async def set_replicas(account, stream, replicas):
    """As `nats stream edit STREAM --replicas N` does."""
    config = (await account.insist(f"STREAM.INFO.{stream}"))["config"]
    await account.insist(f"STREAM.UPDATE.{stream}", config | {"num_replicas": replicas})


async def scale_down_to(holder, account, servers, stream):
    await account.lead_from(holder, stream)
    await set_replicas(account, stream, 1)

    async def is_alone():
        return [server.name for server in servers if await damage.own_copy(server, stream)] == [holder]

    await eventually(is_alone, f"{stream} to have one copy")


async def scale_up_from(holder, lab, cluster, *streams):
    """Scales R1 streams to all three servers, and sees to it that the holder wins the first election.

    Before 2.12 it asks for votes only once. If the others do not listen yet, they elect an empty copy.
    """
    others = cluster.without(holder.name)
    shop = await lab.client(others)
    configs = {stream: (await shop.insist(f"STREAM.INFO.{stream}"))["config"] for stream in streams}

    def update():
        return asyncio.gather(
            *(shop.insist(f"STREAM.UPDATE.{name}", configs[name] | {"num_replicas": 3}) for name in streams)
        )

    async def others_listen():
        return all([await damage.own_copy(server, stream) for server in others for stream in streams])

    if not (await holder.get("varz"))["version"].startswith(("2.10.", "2.11.")):
        await update()
        return
    await meta_leader_among(await lab.client(others, "sys"), others, others.names)
    damage.freeze(holder)
    updating = update()
    await eventually(others_listen, "the new copies to start")
    damage.thaw(holder)
    await updating

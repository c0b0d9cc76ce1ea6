"""A healthy, busy account: every kind of stream, under writes, acks, purges, creations and deletions."""

import asyncio
import contextlib
import itertools
from collections import Counter

import nats.errors

from nats_balance.demo.servers import LocalClusterError

STREAMS = {
    "QUEUE": {"retention": "workqueue"},
    "INTEREST": {"retention": "interest"},
    "AGED": {"max_age": 2 * 10**9},
    "CAPPED": {"max_msgs": 50},
    "KV_state": {"subjects": ["KV_state.*"], "max_msgs_per_subject": 1, "allow_rollup_hdrs": True},
    "MEMORY": {"storage": "memory", "max_msgs": 500},
    "PURGED": {},
    "MEMORY1": {"storage": "memory", "max_msgs": 50, "replicas": 1},
    "MEMORY2": {"storage": "memory", "max_msgs": 50, "replicas": 2},
}
IDLE = {
    "IDLE": {},
    "IDLE_QUEUE": {"retention": "workqueue"},
    "EMPTIED": {},
}
CONSUMED = ("QUEUE", "INTEREST", "CAPPED", "MEMORY", "PURGED")
_PAUSE = 0.02


@contextlib.asynccontextmanager
async def busy(account):
    """Gives a count of what has succeeded so far, by kind."""
    for stream, config in STREAMS.items():
        await account.add_stream(stream, **config)
    await account.add_stream("MIRROR", subjects=None, mirror={"name": "CAPPED"}, max_msgs=100)
    await account.add_stream("SOURCED", subjects=None, sources=[{"name": "AGED"}], max_msgs=100)
    for stream, config in IDLE.items():
        await account.add_stream(stream, **config)
        for _ in range(10):
            await account.publish(stream, bytes(100))
    await account.insist("STREAM.PURGE.EMPTIED")
    await account.add_stream("EMPTY_MEMORY", 1, storage="memory")
    for origin in ("IDLE", "EMPTIED"):
        await account.add_stream(f"MIRROR_OF_{origin}", subjects=None, mirror={"name": origin})
        await account.add_stream(f"SOURCE_OF_{origin}", subjects=None, sources=[{"name": origin}])
    await account.add_consumer("IDLE", "single", num_replicas=1)
    await account.add_consumer("IDLE", "volatile", num_replicas=1, mem_storage=True)
    await account.add_consumer("MEMORY2", "paired")
    for stream in CONSUMED:
        await account.add_consumer(stream, "worker", ack_wait=2 * 10**9)
    await account.add_consumer("KV_state", "filtered", filter_subject="KV_state.3")
    done, ended = Counter(), asyncio.Event()

    async def repeat(kind, pause, step, *arguments):
        for number in itertools.takewhile(lambda _: not ended.is_set(), itertools.count()):
            # Servers are restarted under this load, so a step may fail.
            with contextlib.suppress(TimeoutError, nats.errors.Error, LocalClusterError):
                # The client's own fetch can wait for ever.
                async with asyncio.timeout(10):
                    await step(number, *arguments)
                done[kind] += 1
            await asyncio.sleep(pause)

    async def write(number, stream):
        subject = f"{stream}.{number % 20}" if "subjects" in STREAMS[stream] else stream
        await account.client.request(subject, bytes(100), timeout=1)

    async def consume(_, subscription):
        for index, message in enumerate(await subscription.fetch(10, timeout=0.5)):
            # Some come again, so that acks arrive out of order.
            await (message.nak() if index == 1 else message.ack())

    async def purge(_):
        await account.request("STREAM.PURGE.PURGED")

    async def come_and_go(number):
        stream = f"BRIEF{number % 3}"
        await account.request(f"STREAM.CREATE.{stream}", {"name": stream, "num_replicas": 3})
        for parent in (stream, "CAPPED"):
            body = {"stream_name": parent, "config": {"durable_name": "brief", "ack_policy": "explicit"}}
            await account.request(f"CONSUMER.DURABLE.CREATE.{parent}.brief", body)
        watcher = {"stream_name": "KV_state", "config": {"mem_storage": True, "inactive_threshold": 10**9}}
        await account.request("CONSUMER.CREATE.KV_state", watcher)
        await write_once(stream)
        await account.request("CONSUMER.DELETE.CAPPED.brief")
        await account.request(f"STREAM.DELETE.{stream}")

    async def write_once(stream):
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            await account.client.request(stream, b"once", timeout=1)

    jetstream = account.client.jetstream()
    subscriptions = [await jetstream.pull_subscribe_bind("worker", stream) for stream in CONSUMED]
    subscriptions.append(await jetstream.pull_subscribe_bind("filtered", "KV_state"))
    work = asyncio.gather(
        *(repeat("writes", _PAUSE, write, stream) for stream in STREAMS),
        *(repeat("acks", 5 * _PAUSE, consume, subscription) for subscription in subscriptions),
        repeat("purges", 1, purge),
        repeat("creations", 0.2, come_and_go),
    )
    try:
        yield done
    finally:
        ended.set()
        await work

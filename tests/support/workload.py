"""Things to put in a real cluster, and what the JetStream API then says about them."""

import asyncio
import contextlib
import itertools
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import nats.errors
from nats.js.errors import ServiceUnavailableError

from nats_balance.demo.servers import eventually


@dataclass
class Fact:
    account: str
    stream: str
    consumer: str
    leader: str
    members: list
    bytes: int = 0
    storage: str = ""

    @property
    def kind(self):
        return "consumer" if self.consumer else "stream"


async def populate(shop, bank):
    """Both accounts have an ORDERS, so mixing accounts up would show."""
    for number in range(5):
        await shop.add_stream(f"S{number}")
    await shop.add_stream("ORDERS")
    await shop.add_stream("SINGLE", replicas=1)
    await bank.add_stream("ORDERS", storage="memory")
    for number in range(5):
        await shop.add_consumer("ORDERS", f"c{number}")
    await shop.add_consumer("ORDERS", "unreplicated", num_replicas=1)
    await bank.add_consumer("ORDERS", "c0")
    for account, stream, messages in (
        (shop, "ORDERS", 30),
        (shop, "SINGLE", 50),
        (shop, "S1", 7),
        (bank, "ORDERS", 11),
    ):
        await publish(account, stream, messages)


async def until_established(account, stream):
    """For its first 5 s, the meta leader deletes a stream that one of its servers cannot load."""
    created = datetime.fromisoformat((await account.insist(f"STREAM.INFO.{stream}"))["created"])

    async def is_old_enough():
        return datetime.now(UTC) - created > timedelta(seconds=5)

    await eventually(is_old_enough, f"{stream} to be 5 s old")


async def publish(account, stream, messages, size=1000):
    for _ in range(messages):
        await account.publish(stream, bytes(size))


async def fetch(subscription, messages):
    """A consumer's leader is announced before every server knows where it listens."""

    async def heard():
        with contextlib.suppress(nats.errors.NoRespondersError, ServiceUnavailableError):
            return await subscription.fetch(messages, timeout=30)

    return await eventually(heard, "a consumer to listen")


async def ask_the_api(**accounts):
    """Every stream and consumer, from the clients' API and not from any monitoring page."""

    def where(cluster):
        return cluster["leader"], sorted(
            [cluster["leader"], *(peer["name"] for peer in cluster.get("replicas", []))]
        )

    facts = []
    for account, client in accounts.items():
        for stream in (await client.insist("STREAM.NAMES"))["streams"] or []:
            info = await client.insist(f"STREAM.INFO.{stream}")
            facts.append(
                Fact(
                    account,
                    stream,
                    "",
                    *where(await client.group(stream)),
                    info["state"]["bytes"],
                    info["config"]["storage"],
                )
            )
            for consumer in (await client.insist(f"CONSUMER.NAMES.{stream}"))["consumers"] or []:
                facts.append(Fact(account, stream, consumer, *where(await client.group(stream, consumer))))
    return facts


def leaders(facts, kind):
    return Counter(fact.leader for fact in facts if fact.kind == kind and len(fact.members) > 1)


async def step_down_meta(system, cluster):
    before = await cluster.meta_leader()
    await system.insist("META.LEADER.STEPDOWN")

    async def moved():
        return await cluster.meta_leader() != before

    await eventually(moved, "a new meta leader")


@contextlib.asynccontextmanager
async def writing(account, streams, writers=8):
    """Publishes for as long as the block runs. Gives the bodies that were acknowledged, by stream."""
    acknowledged = {stream: [] for stream in streams}

    ended = asyncio.Event()

    async def write(stream, writer):
        for number in itertools.takewhile(lambda _: not ended.is_set(), range(10**6)):
            body = f"{writer}-{number}".encode()
            try:
                reply = await account.client.request(stream, body, timeout=2)
            except (TimeoutError, nats.errors.Error):
                await asyncio.sleep(0.05)
            else:
                if b'"error"' not in reply.data:
                    acknowledged[stream].append(body)

    tasks = [
        asyncio.create_task(write(streams[n % len(streams)], n)) for n in range(max(writers, len(streams)))
    ]
    try:
        yield acknowledged
    finally:
        ended.set()
        await asyncio.gather(*tasks)


async def unreadable(account, stream, sequences):
    """Those that the stream's leader says it does not have."""
    lost = []
    for sequence in sequences:

        async def answer(sequence=sequence):
            reply = await account.request(f"STREAM.MSG.GET.{stream}", {"seq": sequence}, timeout=1)
            return reply if "message" in reply or reply.get("error", {}).get("code") == 404 else None

        if "error" in await eventually(answer, f"an answer about message {sequence} of {stream}"):
            lost.append(sequence)
    return lost


async def add_consumer_on(account, server, stream, name, durable=True, **config):
    """An R1 consumer lands on any member of its stream, so it is made again until it is on that one."""
    naming = {"durable_name": name} if durable else {"name": name, "inactive_threshold": 3600 * 10**9}
    body = {
        "stream_name": stream,
        "config": {"ack_policy": "explicit", "num_replicas": 1, **naming, **config},
    }

    async def landed():
        if (await account.insist(f"CONSUMER.CREATE.{stream}.{name}", body))["cluster"]["leader"] == server:
            return True
        await account.insist(f"CONSUMER.DELETE.{stream}.{name}")
        return False

    await eventually(landed, f"{name} to land on {server}")


async def acknowledge(account, stream, consumer, messages):
    subscription = await account.client.jetstream().pull_subscribe_bind(consumer, stream)
    while messages > 0:
        for message in await fetch(subscription, messages):
            await message.ack_sync(timeout=30)
            messages -= 1
    await subscription.unsubscribe()


async def meta_leader_among(system, servers, names):
    """By step-downs without a target, which every version takes."""

    async def has_arrived():
        leader = ((await servers[0].get("jsz")) or {}).get("meta_cluster", {}).get("leader")
        if leader and leader not in names:
            await system.request("META.LEADER.STEPDOWN")
        return leader in names

    await eventually(has_arrived, f"one of {names} to lead the meta group", 60)

"""Damage inside the blocks of a stream's copy, which its counts do not show."""

import asyncio
import base64
import contextlib
import itertools
import json
import shutil

import nats.errors

from nats_balance.demo.damage import stream_folder
from nats_balance.demo.servers import eventually, until_formed

BODY_BYTES = 1000
BLOCKS = {"max_bytes": 127_000}
"""A stream that is made with this keeps its blocks of 32 kB when the limit is lifted."""


def body(number, history="a"):
    return f"<{history}:{number:08}>".encode().ljust(BODY_BYTES, b".")


def blocks(server, stream):
    return sorted((stream_folder(server, stream) / "msgs").glob("*.blk"), key=lambda file: int(file.stem))


def block_with(server, stream, number, history="a"):
    return next(file for file in blocks(server, stream) if body(number, history) in file.read_bytes())


def flip_bit(server, stream, number):
    """In that message's payload."""
    file = block_with(server, stream, number)
    content = bytearray(file.read_bytes())
    content[content.index(body(number)) + 100] ^= 1
    with file.open("r+b") as block:
        block.write(content)


def truncate_block(server, stream, number):
    """The block ends in the middle of that message."""
    file = block_with(server, stream, number)
    with file.open("r+b") as block:
        block.truncate(file.read_bytes().index(body(number)) + 100)


def swap_block(server, stream, number, other):
    """Takes the block from `other`, a folder of blocks of a stream with the same name."""
    file = block_with(server, stream, number)
    shutil.copy(other / file.name, file)


def replace_history(server, stream, other):
    folder = stream_folder(server, stream) / "msgs"
    shutil.rmtree(folder)
    shutil.copytree(other, folder)


KINDS = ("flipped", "swapped", "truncated", "forked")
MESSAGES, HIT = 150, 70
"""How many messages each stream begins with, and the one at which it is damaged."""


async def add_with_small_blocks(account, stream, **config):
    await account.add_stream(stream, **config | BLOCKS)
    made = (await account.insist(f"STREAM.INFO.{stream}"))["config"]
    await account.insist(f"STREAM.UPDATE.{stream}", made | {"max_bytes": config.get("max_bytes", -1)})


async def fill(account, cluster, stream, history="a", **config):
    """Returns the servers that hold it, once each has written every message to its disk."""
    await add_with_small_blocks(account, stream, **config)
    if config.get("retention") == "interest":
        await account.add_consumer(stream, "worker")
    for number in range(1, MESSAGES + 1):
        await account.publish(stream, body(number, history))
    group = await account.group(stream)
    holders = [
        cluster.named(name) for name in (group["leader"], *(p["name"] for p in group.get("replicas", ())))
    ]

    async def is_written():
        return all(
            any(body(MESSAGES, history) in file.read_bytes() for file in blocks(server, stream))
            for server in holders
        )

    await eventually(is_written, f"{stream} to be on every disk")
    return holders


async def other_history(lab, account, cluster, stream):
    """Makes a stream of that name and deletes it again. Returns a copy of its blocks."""
    holders = await fill(account, cluster, stream, history="b")
    saved = lab.folder / "other" / stream
    shutil.copytree(stream_folder(holders[0], stream) / "msgs", saved)
    await account.insist(f"STREAM.DELETE.{stream}")

    async def is_gone():
        return not any(stream_folder(server, stream).exists() for server in holders)

    await eventually(is_gone, f"{stream} to be deleted")
    return saved


async def stage(lab, account, cluster, victim, kinds, **config):
    """Makes a stream for each entry of `kinds`, and damages its copy on `victim` while that is stopped."""
    others = {}
    for stream, kind in kinds.items():
        if kind in ("swapped", "forked"):
            others[stream] = await other_history(lab, account, cluster, stream)
        assert victim in await fill(account, cluster, stream, **config)
    victim.stop()
    for stream, kind in kinds.items():
        harm(victim, stream, kind, others.get(stream))
    victim.start()
    await until_formed(cluster)


def harm(server, stream, kind, other=None):
    match kind:
        case "flipped":
            flip_bit(server, stream, HIT)
        case "truncated":
            truncate_block(server, stream, HIT)
        case "swapped":
            swap_block(server, stream, HIT, other)
        case "forked":
            replace_history(server, stream, other)


@contextlib.asynccontextmanager
async def steady_writes(account, streams, pause=0.05):
    """Gives, by stream and sequence, every body that is acknowledged, those of `fill` included."""
    stored = {stream: {number: body(number) for number in range(1, MESSAGES + 1)} for stream in streams}
    ended = asyncio.Event()

    async def write(stream):
        for number in itertools.takewhile(lambda _: not ended.is_set(), itertools.count(MESSAGES + 1)):
            with contextlib.suppress(TimeoutError, nats.errors.Error):
                reply = json.loads((await account.client.request(stream, body(number), timeout=1)).data)
                if "error" not in reply:
                    stored[stream][reply["seq"]] = body(number)
            await asyncio.sleep(pause)

    async def all_have_written():
        return all(len(own) > MESSAGES for own in stored.values())

    writers = asyncio.gather(*map(write, streams))
    try:
        await eventually(all_have_written, "the first writes")
        yield stored
    finally:
        ended.set()
        await writers


async def wrong_by_copy(account, stream, expected):
    """Lets each member lead, and asks it for every message. Returns the sequences that each gets wrong."""

    async def stored_body(sequence):
        async def answer():
            reply = await account.request(f"STREAM.MSG.GET.{stream}", {"seq": sequence})
            return reply if "message" in reply or reply.get("error", {}).get("code") == 404 else None

        reply = await eventually(answer, f"an answer about message {sequence} of {stream}")
        return base64.b64decode(reply.get("message", {}).get("data", ""))

    group, wrong = await account.group(stream), {}
    for name in (group["leader"], *(peer["name"] for peer in group.get("replicas", ()))):
        await account.lead_from(name, stream)
        wrong[name] = [seq for seq, own in expected.items() if await stored_body(seq) != own]
    return wrong


def login(server, user="shop"):
    return "--account", f"{user.upper()}={server.client_url(user)}"


def by_stream(finished):
    return {own["stream"]: own for own in finished.json["streams"]}


def statuses(result):
    return {copy["server"]: copy["status"] for copy in result["copies"]}


async def forget_cached_blocks(cluster):
    """Each server then meets damage that is done while it runs only when it next reads that block."""
    for server in cluster:
        server.stop()
    for server in cluster:
        server.start()
    await until_formed(cluster)

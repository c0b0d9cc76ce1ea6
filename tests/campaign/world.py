"""A real cluster, and a ledger of every message that it has acknowledged."""

import asyncio
import base64
import contextlib
import itertools
import json
import os

import nats.errors

from nats_balance.demo.jetstream import connected
from nats_balance.demo.servers import LocalClusterError, eventually, until_formed
from tests.support import damage
from tests.support.partition import Network
from tests.support.workload import until_established

TIMEOUT = 45
RESERVED_BYTES = 2**29
IDLE = ("A", "B")
"""Small blocks, so that one can be lost."""


class World:
    def __init__(self, lab, size, widest):
        self.lab, self.cluster = lab, lab.servers(size)
        self.configs = {
            **dict.fromkeys(IDLE, damage.SMALL_BLOCKS),
            "BUSY": {"replicas": widest},
            "RESERVED": {"max_bytes": RESERVED_BYTES},
            "SCALED": {},
        }
        self.ledger = {stream: {} for stream in self.configs}
        """By stream and sequence, the start of each body."""
        self.given_out_twice = set()
        """Streams and sequences under which two copies hold different messages, which no figure shows."""
        self._sent = {stream: set() for stream in self.configs}
        self._ends_when_answered = dict.fromkeys(self.configs, 0)
        self.frozen = set()
        self.network = self.shop = None
        self._numbers = itertools.count()

    async def start(self):
        self.network = await Network.between(self.lab, self.cluster)
        self.shop = await self.lab.client(await self.lab.start(self.cluster))
        for stream, config in self.configs.items():
            await self.shop.add_stream(stream, **config)
            await self.shop.add_consumer(stream, "c")
            for _ in range(45):
                size = 100_000 if stream == "SCALED" else 2000
                await eventually(
                    lambda s=stream, size=size: self.publish(self.shop, s, size), "a first write"
                )
        for stream in self.configs:
            await until_established(self.shop, stream)

    @property
    def live(self):
        return [server for server in self.cluster if server.running and server.name not in self.frozen]

    async def publish(self, client, stream, size=20):
        # Random, or the server would compress it and copy it in no time.
        body = str(next(self._numbers)).ljust(20).encode() + os.urandom(size - 20)
        self._sent[stream].add(body[:20])
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            reply = json.loads((await client.client.request(stream, body, timeout=1)).data)
            if "error" not in reply:
                self.ledger[stream][reply["seq"]] = body[:20]
                return True
        return False

    async def keep_writing(self):
        while True:
            await self.publish(self.shop, "BUSY")
            await asyncio.sleep(0.3)

    @contextlib.asynccontextmanager
    async def clients(self, user="shop"):
        """One on each live server, because with a route cut some cannot reach a leader."""
        async with contextlib.AsyncExitStack() as stack:
            opened = []
            for server in self.live:
                await eventually(lambda server=server: server.get("varz"), f"{server.name} to listen")
                opened.append(await stack.enter_async_context(connected([server], user)))
            yield opened

    async def lost_messages(self, client, stream):
        """Those that the leader denies or has changed; None if it does not answer."""
        expected, lost = list(self.ledger[stream].items()), []
        for start in range(0, len(expected), 20):
            batch = expected[start : start + 20]
            replies = await asyncio.gather(
                *(client.request(f"STREAM.MSG.GET.{stream}", {"seq": seq}) for seq, _ in batch)
            )
            for (sequence, body), reply in zip(batch, replies, strict=True):
                if "message" in reply:
                    held = base64.b64decode(reply["message"].get("data", ""))[:20]
                    if held != body and self._was_given_out_twice(stream, sequence, held):
                        self.given_out_twice.add((stream, sequence))
                    elif held != body:
                        lost.append(sequence)
                elif reply.get("error", {}).get("err_code") == 10037:
                    lost.append(sequence)
                else:
                    return None
        return lost

    def note_answer(self):
        self._ends_when_answered = {stream: max(acked) for stream, acked in self.ledger.items()}

    def _was_given_out_twice(self, stream, sequence, held):
        """On 2.10 a wiped server can elect a member that lacks the newest message, whose sequence it reuses.

        That could have been seen if the sequence was still unused at the answer, because one copy was then
        longer. So could a copy that holds acknowledged messages under the wrong sequences.
        """
        return (
            sequence <= self._ends_when_answered[stream]
            and held in self._sent[stream]
            and held not in self.ledger[stream].values()
        )

    async def members(self):
        """By stream, from the servers' own pages."""
        found = {stream: set() for stream in self.configs}
        for server, stream in itertools.product(self.live, self.configs):
            if detail := await damage.own_copy(server, stream):
                found[stream] |= {
                    server.name,
                    *(peer["name"] for peer in detail["cluster"].get("replicas", ())),
                }
        return found

    async def is_whole(self):
        """Every stream has all its copies, and they are equal."""
        for stream, config in self.configs.items():
            copies = [copy for server in self.cluster if (copy := await damage.own_copy(server, stream))]
            states = {(copy["state"]["last_seq"], copy["state"]["messages"]) for copy in copies}
            leaders = {copy["cluster"].get("leader") for copy in copies}
            if (
                len(copies) != config.get("replicas", 3)
                or len(states) > 1
                or len(leaders) > 1
                or None in leaders
            ):
                return False
            consumers = [
                consumer["cluster"].get("leader")
                for copy in copies
                for consumer in copy.get("consumer_detail", ())
            ]
            if len(consumers) != len(copies) or len(set(consumers)) > 1 or None in consumers:
                return False
        return True

    async def counts_a_former_member(self):
        """A disturbed move can leave that on 2.10, for good. Such a group has no server to spare."""
        sizes = {config.get("replicas", 3) for config in self.configs.values()}
        for server in self.cluster:
            groups = ((await server.get("raftz?acc=SHOP")) or {}).get("SHOP", {})
            if any(group["size"] > min(sizes) and group["size"] not in sizes for group in groups.values()):
                return True
        return False

    async def becomes_whole(self):
        try:
            await until_formed(self.cluster, TIMEOUT)
            for stream in self.configs:
                # A copy that stalled catches up only at the next write.
                await eventually(lambda stream=stream: self.publish(self.shop, stream), "a write", TIMEOUT)
            await eventually(self.is_whole, "whole copies", TIMEOUT)
        except LocalClusterError:
            return False
        return True

"""Publishers and consumers that write down what was acknowledged, to prove that nothing was lost."""

import asyncio
import base64
import contextlib
import itertools
import json
import time
from collections import defaultdict

import nats.errors

from nats_balance.demo.servers import eventually

MIXED = {
    "R3": {},
    "R1": {"replicas": 1},
    "KV_state": {"subjects": ["KV_state.*"], "max_msgs_per_subject": 1, "allow_rollup_hdrs": True},
    "QUEUE": {"retention": "workqueue"},
    "MEMORY": {"storage": "memory"},
}
_KEYS = 10
_ACK_WAIT = 2


class Ledger:
    def __init__(self, account, streams):
        self._account, self._streams = account, streams
        self.stored = defaultdict(dict)
        """By stream and sequence, the body."""
        self.received = defaultdict(set)
        self.acked = defaultdict(set)
        """By stream and consumer, the sequences whose ack the server has confirmed."""
        self.repeated = []
        """Deliveries of what had been acked."""
        self._acked_late = {}
        """By stream, consumer and sequence, the number of the delivery whose ack may have missed its wait."""
        self._ended = asyncio.Event()
        self._subscriptions = {}

    async def add_consumers(self, with_singles=True):
        """A replicated one for each stream, and an R1 one beside it where the stream allows that."""
        for stream, config in self._streams.items():
            wanted = {"worker": {}}
            if with_singles and "retention" not in config and config.get("replicas") != 1:
                wanted["single"] = {"num_replicas": 1}
            for name, settings in wanted.items():
                await self._account.add_consumer(stream, name, ack_wait=_ACK_WAIT * 10**9, **settings)
                jetstream = self._account.client.jetstream()
                self._subscriptions[stream, name] = await jetstream.pull_subscribe_bind(name, stream)

    @contextlib.asynccontextmanager
    async def under_load(self):
        self._ended.clear()
        work = asyncio.gather(
            *(self._repeat(self._write, stream) for stream in self._streams),
            *(self._repeat(self._consume, consumer) for consumer in self._subscriptions),
        )
        try:
            await self.until_all_work()
            yield self
        finally:
            self._ended.set()
            await work

    async def until_all_work(self):
        """Until every stream has stored more, and every consumer has acked more."""

        def counts():
            return [
                *(len(self.stored[stream]) for stream in self._streams),
                *(len(self.acked[consumer]) for consumer in self._subscriptions),
            ]

        before = counts()

        async def advanced():
            return all(now >= then + 3 for now, then in zip(counts(), before, strict=True))

        await eventually(advanced, "every stream and consumer to work")

    async def lost(self):
        """Acknowledged messages that neither the stream nor, in a work queue, its consumer has."""
        lost = []
        for stream, config in self._streams.items():
            expected = self.stored[stream]
            if "retention" in config:
                expected = {
                    seq: body for seq, body in expected.items() if seq not in self.received[stream, "worker"]
                }
            if "subjects" in config:
                lost += await self._outdated_keys(stream)
                continue
            for start in range(0, len(expected), 50):
                batch = list(expected.items())[start : start + 50]
                found = await asyncio.gather(*(self._get(stream, {"seq": seq}) for seq, _ in batch))
                lost += [(stream, seq) for (seq, body), own in zip(batch, found, strict=True) if own != body]
        return lost

    async def _outdated_keys(self, stream):
        newest = {int(body) % _KEYS: int(body) for body in self.stored[stream].values()}
        found = {key: await self._get(stream, {"last_by_subj": f"{stream}.{key}"}) for key in newest}
        return [(stream, key) for key, number in newest.items() if int(found[key] or -1) < number]

    async def _get(self, stream, body):
        async def answer():
            reply = await self._account.request(f"STREAM.MSG.GET.{stream}", body)
            return reply if "message" in reply or reply.get("error", {}).get("code") == 404 else None

        reply = await eventually(answer, f"an answer about {body} in {stream}")
        return base64.b64decode(reply["message"]["data"]) if "message" in reply else None

    async def _repeat(self, step, subject):
        for number in itertools.takewhile(lambda _: not self._ended.is_set(), itertools.count()):
            with contextlib.suppress(TimeoutError, nats.errors.Error, nats.js.errors.Error):
                # The client's own fetch can wait for ever.
                async with asyncio.timeout(10):
                    await step(subject, number)
            await asyncio.sleep(0.1)

    async def _write(self, stream, number):
        subject = f"{stream}.{number % _KEYS}" if "subjects" in self._streams[stream] else stream
        body = str(number).encode()
        reply = json.loads((await self._account.client.request(subject, body, timeout=1)).data)
        if "error" not in reply:
            assert reply["seq"] not in self.stored[stream], f"{stream} gave out sequence {reply['seq']} twice"
            self.stored[stream][reply["seq"]] = body

    async def _consume(self, consumer, _):
        acked_before = set(self.acked[consumer])
        for message in await self._subscriptions[consumer].fetch(20, timeout=0.5):
            sequence = message.metadata.sequence.stream
            self.received[consumer].add(sequence)
            key, delivery = (*consumer, sequence), message.metadata.num_delivered
            # The next delivery may have been on its way when a late ack arrived.
            if sequence in acked_before and delivery <= self._acked_late.get(key, delivery):
                self.repeated.append((*key, delivery))
            await message.ack_sync(timeout=1)
            if (
                sequence not in acked_before
                and time.time() - message.metadata.timestamp.timestamp() >= _ACK_WAIT
            ):
                self._acked_late[key] = delivery
            self.acked[consumer].add(sequence)

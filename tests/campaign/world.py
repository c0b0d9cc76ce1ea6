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
from tests.campaign.streams import KEYS, kinds
from tests.support.health import health_error
from tests.support.partition import Network
from tests.support.workload import publish, until_established

TIMEOUT = 45


class World:
    def __init__(self, lab, size, widest, is_for_moves=False):
        self.lab, self.cluster, self.kinds = lab, lab.servers(size), kinds(widest)
        if is_for_moves:
            # `apply` refuses to empty a 2.15 server that holds one.
            del self.kinds["EMPTY_MIRROR"]
        self.ledger = {stream: {} for stream in self.kinds}
        """By stream and sequence, the start of each body that the stream must still hold."""
        self.given_out_twice = set()
        """Streams and sequences under which two copies hold different messages, which no figure shows."""
        self._sent = {stream: set() for stream in self.kinds}
        self._ends_when_answered = dict.fromkeys(self.kinds, 0)
        self.frozen = set()
        self.why_not_whole = self._last_compared = ""
        self.config_fixes = {}
        """By server, what undoes the last bad change to its config."""
        self.network = self.shop = None
        self._numbers = itertools.count()

    async def start(self, before_streams=None):
        self.network = await Network.between(self.lab, self.cluster)
        self.shop = await self.lab.client(await self.lab.start(self.cluster))
        if before_streams:
            await before_streams()
        for stream in self.kinds:
            await self._create(stream)
        for stream in self.kinds:
            await until_established(self.shop, stream)

    async def _create(self, stream):
        kind = self.kinds[stream]
        await self.shop.add_stream(stream, **kind.config)
        for name, config in kind.consumers.items():
            await self.shop.add_consumer(stream, name, **config)
        self.ledger[stream] = dict(self.ledger[kind.origin]) if kind.origin else {}
        for _ in range(kind.messages if kind.takes_writes else 0):
            await eventually(lambda: self.publish(self.shop, stream, kind.size), "a first write")
        if stream == "PURGED":
            await publish(self.shop, stream, 10)
            await self.shop.insist(f"STREAM.PURGE.{stream}")

    async def restore_fragile_streams(self):
        """Gives each its own number of replicas back, and makes those again that a fault has destroyed."""
        intact, members = await self.intact(), await self.members()
        for stream, kind in self.kinds.items():
            if kind.is_fragile and stream in intact:
                if len(members[stream]) != kind.replicas:
                    await self.scale(stream, kind.replicas)
            elif kind.is_fragile:
                await eventually(lambda stream=stream: self._is_deleted(stream), f"{stream} to be deleted")
                await self._create(stream)
                await until_established(self.shop, stream)

    async def scale(self, stream, replicas):
        config = {"name": stream, "subjects": [stream], **self.kinds[stream].config, "num_replicas": replicas}
        config.pop("replicas", None)
        await self.shop.insist(f"STREAM.UPDATE.{stream}", config)

    async def purge_acknowledged(self):
        """A follower that was newer than a 2.10 leader has kept them."""
        for stream in (name for name, kind in self.kinds.items() if "retention" in kind.config):
            floor = (await self.shop.insist(f"CONSUMER.INFO.{stream}.c"))["ack_floor"]["stream_seq"]
            if floor:
                await self.shop.insist(f"STREAM.PURGE.{stream}", {"seq": floor + 1})

    async def drain(self, stream):
        """Purges an idle stream, if every message can be read first."""
        if await self.lost_messages(self.shop, stream) == []:
            self.ledger[stream].clear()
            await self.shop.request(f"STREAM.PURGE.{stream}")

    async def _is_deleted(self, stream):
        await self.shop.request(f"STREAM.DELETE.{stream}")
        return not any(stream in copies for copies in (await self.copies()).values())

    @property
    def live(self):
        return [server for server in self.cluster if server.running and server.name not in self.frozen]

    async def publish(self, client, stream, size=20):
        number, ledger, subject = next(self._numbers), self.ledger[stream], stream
        if self.kinds[stream].config.get("max_msgs_per_subject"):
            # Even a write that is not acknowledged may replace the key's value.
            subject = f"{stream}.{number % KEYS}"
            for sequence in [own for own, body in ledger.items() if int(body) % KEYS == number % KEYS]:
                del ledger[sequence]
        # Random, or the server would compress it and copy it in no time.
        body = str(number).ljust(20).encode() + os.urandom(size - 20)
        self._sent[stream].add(body[:20])
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            reply = json.loads((await client.client.request(subject, body, timeout=1)).data)
            if "error" not in reply:
                ledger[reply["seq"]] = body[:20]
                return True
        return False

    async def keep_busy(self):
        await asyncio.gather(
            *(self._keep_busy(stream) for stream, kind in self.kinds.items() if kind.is_busy)
        )

    async def _keep_busy(self, stream):
        while True:
            await self.publish(self.shop, stream)
            if "retention" in self.kinds[stream].config and len(self.ledger[stream]) > 10:
                await self._consume(stream)
            await asyncio.sleep(0.3 if stream == "BUSY" else 0.6)

    async def _consume(self, stream):
        with contextlib.suppress(TimeoutError, nats.errors.Error):
            inbox = self.shop.client.new_inbox()
            subscription = await self.shop.client.subscribe(inbox)
            try:
                pull = json.dumps({"batch": 2, "expires": 10**9}).encode()
                await self.shop.client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.c", pull, reply=inbox)
                for _ in range(2):
                    if (message := await subscription.next_msg(1.5)).reply:
                        self.ledger[stream].pop(message.metadata.sequence.stream, None)
                        await message.ack()
            finally:
                await subscription.unsubscribe()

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
        # A busy stream rightly drops what is consumed or replaced meanwhile.
        return [
            sequence
            for sequence in lost
            if not await self._was_replaced(client, stream, sequence) and sequence in self.ledger[stream]
        ]

    async def _was_replaced(self, client, stream, sequence):
        """Two writes to one key can be under way at once, and then both are in the ledger."""
        body = self.ledger[stream].get(sequence)
        if body is None or not self.kinds[stream].config.get("max_msgs_per_subject"):
            return False
        query = {"last_by_subj": f"{stream}.{int(body) % KEYS}"}
        return (await client.request(f"STREAM.MSG.GET.{stream}", query)).get("message", {}).get(
            "seq", 0
        ) > sequence

    def note_answer(self):
        self._ends_when_answered = {stream: max(acked, default=0) for stream, acked in self.ledger.items()}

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

    async def copies(self):
        """By live server and stream, that server's own detail."""
        found = {}
        for server in self.live:
            jsz = await server.get("jsz?streams=true&consumers=true&acc=SHOP") or {}
            accounts = [account for account in jsz.get("account_details", ()) if account["id"] == "SHOP"]
            found[server.name] = {own["name"]: own for a in accounts for own in a.get("stream_detail", ())}
        return found

    async def runners(self):
        """By replicated stream, the live servers that run it. An orphan is listed, but has no Raft group."""
        found = {stream: set() for stream in self.kinds}
        for name, copies in (await self.copies()).items():
            for stream in (own for own in copies if copies[own]["cluster"].get("replicas")):
                found[stream].add(name)
        return found

    async def members(self):
        """By stream, from the servers' own pages."""
        found = {stream: set() for stream in self.kinds}
        for name, copies in (await self.copies()).items():
            for stream, copy in copies.items():
                found[stream] |= {name, *(peer["name"] for peer in copy["cluster"].get("replicas", ()))}
        return found

    async def intact(self):
        """The streams that must have every message: a fragile one only while some live copy has."""
        complete = {
            stream
            for copies in (await self.copies()).values()
            for stream, copy in copies.items()
            if copy["state"]["messages"] >= len(self.ledger[stream])
        }
        return {stream for stream, kind in self.kinds.items() if stream in complete or not kind.is_fragile}

    async def is_whole(self):
        """Every stream has all its copies, and they are equal."""
        by_server = await self.copies()
        for stream, kind in self.kinds.items():
            self._last_compared = stream
            copies = [own[stream] for own in by_server.values() if stream in own]
            # The copies of an empty mirror end at different sequences.
            states = {
                (own["state"]["last_seq"] * bool(kind.messages), own["state"]["messages"]) for own in copies
            }
            leaders = {copy["cluster"].get("leader") for copy in copies}
            if len(copies) != kind.replicas or len(leaders) > 1 or None in leaders or len(states) > 1:
                return False
            consumers = [
                consumer["cluster"].get("leader")
                for copy in copies
                for consumer in copy.get("consumer_detail", ())
                if consumer["name"] == "c"
            ]
            if kind.consumers and (
                len(consumers) != len(copies) or len(set(consumers)) > 1 or None in consumers
            ):
                return False
        return True

    async def needing_a_former_member(self):
        """The groups whose quorum it raises, and from 2.12 the pairs in memory that need its vote."""
        found = set()
        for server in self.cluster:
            groups = ((await server.get("raftz?acc=SHOP")) or {}).get("SHOP", {})
            is_new = not (await server.get("varz"))["version"].startswith(("2.10.", "2.11."))
            for stream, copy in (await self.copies())[server.name].items():
                for asset in (copy, *copy.get("consumer_detail", ())):
                    members = 1 + len(asset["cluster"].get("replicas", ()))
                    counted = groups.get(asset["cluster"].get("raft_group"), {}).get("size", 0)
                    needs_all = (
                        is_new and members == 2 and self.kinds[stream].config.get("storage") == "memory"
                    )
                    if members > 1 and (counted > members if needs_all else counted // 2 > members // 2):
                        found.add(f"{stream} {asset['name']}: {counted} for {members} on {server.name}")
        return sorted(found)

    async def newest_of_origins(self):
        """By mirror or source, the number of the message that its origin took last."""
        followers = {
            stream: kind.origin for stream, kind in self.kinds.items() if kind.origin and kind.messages
        }
        return {stream: await self._newest_number(origin, origin) for stream, origin in followers.items()}

    async def lacking(self, newest):
        """The mirrors and sources without that message. NATS can take minutes to reach an origin again."""
        return await self._empty_mirrors_out_of_touch() + [
            stream
            for stream, number in newest.items()
            if await self._newest_number(stream, self.kinds[stream].origin) < number
        ]

    async def _empty_mirrors_out_of_touch(self):
        """They have no message to lack, so their leaders must say whether they have reached the origin."""
        empty = (stream for stream, kind in self.kinds.items() if kind.origin and not kind.messages)
        return [
            own for own in empty if (await self.shop.insist(f"STREAM.INFO.{own}"))["mirror"]["active"] < 0
        ]

    async def forgotten_by_meta_leader(self):
        return sorted(self.kinds.keys() - (await self.shop.insist("STREAM.NAMES"))["streams"])

    async def _newest_number(self, stream, subject):
        reply = await self.shop.insist(f"STREAM.MSG.GET.{stream}", {"last_by_subj": subject})
        return int(base64.b64decode(reply["message"]["data"])[:20])

    async def becomes_formed(self):
        with contextlib.suppress(LocalClusterError):
            await until_formed(self.cluster, TIMEOUT)
            return True
        return False

    async def becomes_whole(self):
        if not await self.becomes_formed():
            health = {server.name: await health_error(server) for server in self.cluster}
            self.why_not_whole = f"the servers have not formed a cluster; the errors of /healthz are {health}"
            return False
        try:
            await self.restore_fragile_streams()
            for stream in (name for name, kind in self.kinds.items() if kind.takes_writes):
                # A copy that stalled catches up only at the next write.
                await eventually(
                    lambda stream=stream: self.publish(self.shop, stream), f"a write to {stream}", TIMEOUT
                )
            await eventually(self.is_whole, "whole copies", TIMEOUT)
        except LocalClusterError as error:
            copies = {name: own.get(self._last_compared) for name, own in (await self.copies()).items()}
            shown = {name: _in_brief(copy) for name, copy in copies.items() if copy}
            self.why_not_whole = f"{error}; {self._last_compared} is {shown}"
            return False
        return True


def _in_brief(copy):
    """Its leader, messages and last sequence, and the leaders of its consumers."""
    consumers = [consumer["cluster"].get("leader") for consumer in copy.get("consumer_detail", ())]
    return copy["cluster"].get("leader"), copy["state"]["messages"], copy["state"]["last_seq"], consumers

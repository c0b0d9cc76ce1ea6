"""Reads one server's copy through a consumer there.

Nothing is acknowledged, so a message can be lost on its way. The consumer numbers its deliveries, which
tells that from a message that the copy lacks.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from nats_balance.common.clock import Clock
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.stream_api import ConsumerInfo, StreamApi, may_pass
from nats_balance.verify.consumers import Consumer, Consumers
from nats_balance.verify.copy import CopyReader, Message, UnverifiableError
from nats_balance.verify.pace import Pace

_SILENCE_SECONDS = 1
_RETRY_SECONDS = 0.05
_MOST_REPLACEMENTS = 3
_TOO_LARGE = b"Exceeds MaxBytes"
_TOKENS_IN_SHORT_REPLY = 9
"""The long form of $JS.ACK also has a domain and an account."""


class ConsumerReader(CopyReader):
    def __init__(
        self,
        server: str,
        first: int,
        last: int,
        api: StreamApi,
        consumers: Consumers,
        pace: Pace,
        clock: Clock,
    ) -> None:
        super().__init__(server, first, last)
        self._api, self._consumers, self._pace, self._clock = api, consumers, pace, clock
        self._inbox = api.client.new_inbox()
        self._consumer = Consumer("", 0)
        self._deliveries = self._pulls = 0
        self._is_broken = False
        self._replacements = self._replaced_at = 0
        """How many consumers in a row have had to start at one sequence, and at which."""
        # Of the present pull:
        self._count = self._size = self._batch = self._max_bytes = 0
        self._status = b""
        self._ended = asyncio.Event()

    @contextlib.asynccontextmanager
    async def listening(self, consumer: Consumer) -> AsyncIterator[None]:
        self._consumer = consumer
        async with self._api.client.raw_subscription(f"{self._inbox}.*", self._take):
            yield

    async def fill(self) -> None:
        is_next_too_large = False
        deadline = None
        while not (self.messages or self.is_done):
            await self._pace.before_batch()
            # Not before, because the pace can pause for hours.
            if deadline is None or self._is_broken:
                deadline = self._clock.now() + self._api.timeout
            if self._is_broken:
                await self._replace_consumer()
            await self._pull(*((1, 0) if is_next_too_large else self._usual_batch))
            is_next_too_large = not self._count and _TOO_LARGE in self._status
            if self.is_done:
                await self._ask_consumer()
            elif not (self._count or is_next_too_large):
                await self._explain_silence(deadline)

    @property
    def _usual_batch(self) -> tuple[int, int]:
        return self._consumer.max_batch, self._pace.batch_bytes

    async def _pull(self, batch: int, max_bytes: int) -> None:
        self._pulls += 1
        self._count, self._size, self._status = 0, 0, b""
        self._batch, self._max_bytes = batch, max_bytes
        self._ended.clear()
        await self._api.pull(self._consumer.name, f"{self._inbox}.{self._pulls}", batch, max_bytes)
        heard = -1
        while heard < self._count and not self._ended.is_set():
            heard = self._count
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SILENCE_SECONDS):
                    await self._ended.wait()

    def _take(self, subject: bytes, reply: bytes, headers: bytes | None, payload: bytes) -> None:
        if not reply:
            if subject.endswith(b".%d" % self._pulls):
                self._status = headers or b""
                self._ended.set()
            return
        tokens = reply.split(b".")
        name, _, sequence, delivery, time = (
            tokens[3:8] if len(tokens) == _TOKENS_IN_SHORT_REPLY else tokens[5:10]
        )
        if name.decode() != self._consumer.name:
            return
        size = len(subject) + len(reply) + len(headers or b"") + len(payload)
        self._pace.note(1, size)
        self._count, self._size, self._deliveries = self._count + 1, self._size + size, self._deliveries + 1
        self._is_broken |= int(delivery) != self._deliveries or int(sequence) < self.next <= self.last
        if not (self._is_broken or self.is_done):
            self.next = int(sequence) + 1
            if self.next <= self.last + 1:
                self.messages.append(Message(int(sequence), int(time), subject, headers, payload))
        if self._count >= self._batch or self._size == self._max_bytes:
            self._ended.set()

    async def _explain_silence(self, deadline: float) -> None:
        """A pull also comes back empty at a corrupt block, and before a new consumer listens."""
        info = await self._ask_consumer()
        if info is None:
            return
        is_stuck = self._clock.now() > deadline
        # NATS 2.10 gets no further than an empty block, so the rest is as good as missing.
        if not info.num_pending or (is_stuck and info.num_waiting):
            self.next = self.last + 1
        elif is_stuck:
            raise UnverifiableError(f"our requests for messages do not reach {self.server}")
        else:
            await self._clock.sleep(_RETRY_SECONDS)

    async def _ask_consumer(self) -> ConsumerInfo | None:
        """None if it is gone, or some of its deliveries have not arrived."""
        try:
            info = await self._api.consumer_info(self._consumer.name)
        except ReadError as error:
            # Its server may be down, for which the exporter's pace pauses.
            if not may_pass(error):
                raise
            info = None
        if info and info.cluster.leader not in ("", self.server):
            raise UnverifiableError("its members changed while it was read")
        if info is None or info.delivered.consumer_seq != self._deliveries:
            self._is_broken = True
        return None if self._is_broken else info

    async def _replace_consumer(self) -> None:
        self._replacements = self._replacements + 1 if self._replaced_at == self.next else 1
        if self._replacements > _MOST_REPLACEMENTS:
            raise UnverifiableError(f"the messages from {self.server} keep getting lost on their way")
        self._replaced_at = self.next
        await self._consumers.delete(self._consumer.name)
        self._consumer = (await self._consumers.place([self.server], self.next))[self.server]
        self._deliveries, self._is_broken = 0, False

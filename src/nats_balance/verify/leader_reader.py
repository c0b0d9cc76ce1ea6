"""Reads the leader's copy one message at a time. That needs no consumer, and so has no side effect."""

from nats_balance.transport.system.stream_api import StreamApi
from nats_balance.verify.copy import CopyReader, Message
from nats_balance.verify.pace import Pace

_BATCH = 50


class LeaderReader(CopyReader):
    def __init__(self, server: str, first: int, last: int, api: StreamApi, pace: Pace) -> None:
        super().__init__(server, first, last)
        self._api, self._pace = api, pace

    async def fill(self) -> None:
        while len(self.messages) < _BATCH and not self.is_done:
            await self._pace.before_batch()
            # A server that meets a corrupt block says once that there is no message, and then reads past it.
            found = await self._api.message_from(self.next) or await self._api.message_from(self.next)
            if found is None or found.seq > self.last:
                self.next = self.last + 1
                return
            self.next = found.seq + 1
            self._pace.note(1, len(found.subject) + len(found.hdrs) + len(found.data))
            # There is no other copy to compare its contents with.
            self.messages.append(Message(found.seq, 0, b"", None, b""))

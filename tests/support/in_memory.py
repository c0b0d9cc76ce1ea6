"""Servers in memory, behind the same poller, reconciler and reader as real ones."""

import json
from dataclasses import dataclass

from nats_balance.transport import wire
from nats_balance.transport.connector import Connector
from nats_balance.transport.errors import ReadError


class InMemoryConnector(Connector):
    """`system` has `names`, `next_poll()`, and `answer(name, page, query)`: None from a dead server."""

    def __init__(self, system):
        self.system = system
        self.sources_opened = 0
        self.unreachable = set()
        """The labels of targets that lead nowhere."""

    def open_source(self, target, context):
        self.sources_opened += 1
        return _Source(target, None if target.label in self.unreachable else self.system)


@dataclass
class _Source:
    target: object
    system: object

    async def endpoints(self):
        if self.system is None:
            raise ReadError("dns", "no such host")
        self.system.next_poll()
        return [_Endpoint(name, self.system) for name in self.system.names]

    def known_addresses(self):
        return []

    def recall(self, addresses):
        pass

    def recalled_endpoints(self):
        return []

    def hears_advisories(self):
        return False

    def take_side_errors(self):
        return []

    async def close(self):
        pass


@dataclass
class _Endpoint:
    address: str
    system: object
    guessed = False

    async def get(self, page):
        reply = self.system.answer(self.address, page.name, page.query)
        if reply is None:
            raise ReadError("connect", "the connection was refused")
        yield wire.decode(json.dumps(reply).encode(), page.layout, f"/{page.name}")

    async def neighbours(self):
        return []

"""Cuts a server off from its peers, while its monitoring port stays open."""

import asyncio
import contextlib
import re

_RAFT_CATCH_UP = b" $NRG.CR."
_SYNC_REQUEST = re.compile(rb"(RMSG (?:\S+ )?\$JSC)\.SYNC\.")


class Network:
    """Every route goes through a relay of its own, which can be cut."""

    def __init__(self):
        self._isolated = set()
        self._cut = []
        self._connections = []
        self.bytes_per_second = None
        """Slows each connection, so that a small stream takes long to copy."""
        self.slows_raft_log = True
        self.loses_sync_requests = False
        """A new copy then stands still. It asks its leader for the messages again every 5 s."""

    @classmethod
    async def between(cls, lab, servers):
        network = cls()
        # Gossip would let the servers dial each other directly, so they advertise a dead port.
        dead_port = lab.ports.take()
        for caller in servers:
            routes = [f"nats://{caller.host}:{caller.route_port}"]
            for callee in servers.without(caller.name):
                port = lab.ports.take()
                relay = await asyncio.start_server(
                    lambda r, w, a=caller, b=callee: network._relay(a, b, r, w), "127.0.0.1", port
                )
                lab.stack.callback(relay.close)
                routes.append(f"nats://127.0.0.1:{port}")
            caller.settings["cluster"] |= {"routes": routes, "advertise": f"127.0.0.1:{dead_port}"}
        return network

    def isolate(self, name):
        self._isolated.add(name)
        for ends, writer in self._connections:
            if name in ends:
                writer.close()

    def cut(self, *pair):
        self._cut.append(set(pair))
        for ends, writer in self._connections:
            if ends == set(pair):
                writer.close()

    def heal(self):
        self._isolated.clear()
        self._cut.clear()
        self.bytes_per_second = None

    async def _relay(self, caller, callee, reader, writer):
        ends = {caller.name, callee.name}
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(callee.host, callee.route_port)
            with contextlib.closing(far_writer):
                if ends.isdisjoint(self._isolated) and ends not in self._cut:
                    self._connections += [(ends, writer), (ends, far_writer)]
                    await asyncio.gather(
                        pump(reader, far_writer, self._delay, self._edit),
                        pump(far_reader, writer, self._delay, self._edit),
                    )

    def _edit(self, data):
        return _SYNC_REQUEST.sub(rb"\1.LOST.", data) if self.loses_sync_requests else data

    def _delay(self, data):
        if not self.bytes_per_second or (not self.slows_raft_log and _RAFT_CATCH_UP in data):
            return 0
        return len(data) / self.bytes_per_second


async def pump(reader, writer, delay=lambda _: 0, edit=lambda data: data):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(edit(data))
            await writer.drain()
            if seconds := delay(data):
                await asyncio.sleep(seconds)

"""Requests to the JetStream API."""

import msgspec

from nats_balance.executor.tasks import StopError
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.nats_client import Connection


class Reply(wire.ApiReply):
    created: str = ""
    cluster: wire.Cluster = msgspec.field(default_factory=wire.Cluster)


class NotPermittedError(StopError):
    """The server did not pass the request on; the message names what to allow."""


async def request(
    client: Connection, subject: str, body: object, timeout: float, pattern: str = ""
) -> Reply | None:
    """Send a request. None if nothing answered, which does not mean that nothing was done."""
    try:
        reply = await client.ask(subject, msgspec.json.encode(body) if body else b"", timeout, pattern)
        return wire.decode(reply, Reply, "the JetStream API's reply")
    except ReadError as error:
        if error.reason == "timeout":
            return None
        if error.reason == "permission":
            raise NotPermittedError(f"permission denied: {error}") from None
        raise StopError(f"the request to {subject} failed: {error}") from None

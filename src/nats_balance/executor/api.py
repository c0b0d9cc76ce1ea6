"""Requests to the JetStream API."""

import asyncio

import msgspec
import nats.errors
from nats.aio.client import Client

from nats_balance.executor.tasks import StopError
from nats_balance.transport import wire
from nats_balance.transport.errors import ReadError


class Reply(msgspec.Struct):
    error: wire.ApiError | None = None
    created: str = ""
    cluster: wire.Cluster = msgspec.field(default_factory=wire.Cluster)


async def request(client: Client, subject: str, body: object, timeout: float) -> Reply | None:
    """Send a request. None if nothing answered, which does not mean that nothing was done."""
    payload = msgspec.json.encode(body) if body else b""
    try:
        # Shielded, because on Python 3.11 the client can swallow the cancellation that Ctrl-C sends.
        message = await asyncio.shield(client.request(subject, payload, timeout))
        return wire.decode(message.data, Reply, "the JetStream API's reply")
    except (TimeoutError, nats.errors.NoRespondersError):
        return None
    except (nats.errors.Error, OSError, ReadError) as error:
        raise StopError(f"the request to {subject} failed: {error}") from None

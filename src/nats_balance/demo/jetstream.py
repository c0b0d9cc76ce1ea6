"""A plain client of one account's JetStream API, to put things in a local cluster."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator, Sequence
from typing import Any

import nats.errors
from nats.aio.client import Client

from nats_balance.common.cancellation import keeping_cancellation
from nats_balance.demo.servers import LocalClusterError, LocalServer, eventually

# No suitable peers; system unavailable; not the leader, as JetStream says it and as Raft does.
_NOT_READY = (10005, 10008, 10009, 10041)
# Of a consumer, and of a stream. A new one's server can answer before the meta leader has applied it.
_NOT_FOUND = (10014, 10059)


class JetStream:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def request(self, subject: str, body: object = None, timeout: float = 3) -> dict[str, Any]:
        """The API's reply, or an empty one if nothing answered."""
        payload = b"" if body is None else json.dumps(body).encode()
        try:
            with keeping_cancellation():
                reply = await self.client.request(f"$JS.API.{subject}", payload, timeout)
        except (TimeoutError, nats.errors.NoRespondersError):
            return {}
        return dict(json.loads(reply.data))

    async def insist(self, subject: str, body: object = None) -> dict[str, Any]:
        """Repeat a request that is safe to repeat, while the cluster is not ready for it."""

        async def answered() -> dict[str, Any] | None:
            reply = await self.request(subject, body)
            if "error" in reply and reply["error"].get("err_code") not in (*_NOT_READY, *_NOT_FOUND):
                raise LocalClusterError(f"{subject}: {reply['error']}")
            return None if "error" in reply else reply

        return await eventually(answered, subject)

    async def publish(self, subject: str, body: bytes) -> dict[str, Any]:
        """The stream's reply. A leader is announced before every server knows where it listens."""

        async def heard() -> dict[str, Any] | None:
            try:
                with keeping_cancellation():
                    reply = await self.client.request(subject, body, timeout=30)
            except nats.errors.NoRespondersError:
                return None
            return dict(json.loads(reply.data))

        return await eventually(heard, f"a stream to listen on {subject}")

    async def add_stream(self, name: str, replicas: int = 3, **config: object) -> None:
        body = {"name": name, "subjects": [name], "num_replicas": replicas, **config}
        await self.insist(f"STREAM.CREATE.{name}", body)

    async def add_consumer(self, stream: str, name: str, **config: object) -> None:
        body = {"stream_name": stream, "config": {"durable_name": name, "ack_policy": "explicit", **config}}
        await self.insist(f"CONSUMER.DURABLE.CREATE.{stream}.{name}", body)

    async def group(self, stream: str, consumer: str = "") -> dict[str, Any]:
        """The `cluster` block of an asset, once it has a leader."""
        subject = f"CONSUMER.INFO.{stream}.{consumer}" if consumer else f"STREAM.INFO.{stream}"

        async def led() -> dict[str, Any] | None:
            cluster = (await self.request(subject, timeout=1)).get("cluster", {})
            return cluster if cluster.get("leader") else None

        return await eventually(led, f"a leader in {subject}")

    async def step_down(self, stream: str, consumer: str = "", preferred: str = "") -> str:
        """Make the leader step down, and return the next one."""
        subject = (
            f"CONSUMER.LEADER.STEPDOWN.{stream}.{consumer}"
            if consumer
            else f"STREAM.LEADER.STEPDOWN.{stream}"
        )
        before = (await self.group(stream, consumer))["leader"]
        if not (
            preferred
            and (await self.request(subject, {"placement": {"preferred": preferred}})).get("success")
        ):
            await self.insist(subject)

        async def moved() -> str | None:
            leader = str((await self.group(stream, consumer))["leader"])
            return leader if leader != before else None

        # The same server can win again, if the one it handed over to was behind.
        with contextlib.suppress(LocalClusterError):
            return await eventually(moved, "a new leader", timeout=10)
        return str(before)

    async def lead_from(self, server: str, stream: str, consumer: str = "") -> None:
        """Put the leader on `server`. Before 2.11 that takes step-downs until chance does it."""
        # Only once: during an upgrade an old server refuses the target, although the leader obeys.
        targets = itertools.chain([server], itertools.repeat(""))

        async def arrived() -> bool:
            leader = (await self.group(stream, consumer))["leader"]
            return bool(leader == server or await self.step_down(stream, consumer, next(targets)) == server)

        await eventually(arrived, f"{server} to lead {stream} {consumer}")


@contextlib.asynccontextmanager
async def connected(servers: Sequence[LocalServer], user: str) -> AsyncIterator[JetStream]:
    closer: asyncio.Task[Any] | None = None

    async def ignore(_: Exception) -> None:
        """Servers are stopped on purpose here; the client reconnects by itself."""
        if closer and closer is not asyncio.current_task():
            # On Python 3.11, its reconnecting can swallow a cancellation and then go on for ever.
            raise asyncio.CancelledError

    urls = [server.client_url(user) for server in servers]
    client = Client()
    try:
        with keeping_cancellation():
            await client.connect(
                urls,
                user=user,
                password=user,
                error_cb=ignore,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]
                max_reconnect_attempts=-1,
                dont_randomize=True,
            )
        yield JetStream(client)
    finally:
        closer = asyncio.current_task()
        with keeping_cancellation(), contextlib.suppress(OSError, nats.errors.Error):
            await client.close()

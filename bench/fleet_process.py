"""Serves a simulated fleet over HTTP and as the system account, until stdin closes."""

import asyncio
import contextlib
import gzip
import json
import sys
from functools import cache

import msgspec
import nats
from aiohttp import web
from nats.aio.msg import Msg

from bench.fleet import Fleet, add_watchers, reference_fleet, wide_fleet
from bench.moving_counters import WATCHER, brought_up_to_date, mark
from bench.replies import answer, server_id
from bench.serving import indented, monitoring_ports

Options = tuple[tuple[str, object], ...]
_HTTP_NAMES = {"consumer": "consumers", "account": "acc"}


def current(page: str, reply: bytes) -> bytes:
    return brought_up_to_date(reply) if page == "jsz" else reply


async def serve(fleet: Fleet, broker: str) -> None:
    mark(fleet)
    names = {server_id(fleet, name): name for name in fleet.servers}

    @cache
    def over_http(name: str, page: str, options: Options) -> bytes:
        return indented(answer(fleet, name, page, dict(options)))

    @cache
    def over_nats(name: str, page: str, options: Options) -> bytes:
        return msgspec.json.encode({"data": answer(fleet, name, page, dict(options))})

    async def handle(name: str, request: web.Request) -> web.StreamResponse:
        page = request.match_info["page"]
        options = tuple(request.query.items())
        body = memoryview(await asyncio.to_thread(lambda: current(page, over_http(name, page, options))))
        response = web.StreamResponse()
        # The timing gives up on a request that is slow.
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for start in range(0, len(body), 2**18):
                await response.write(body[start : start + 2**18])
        return response

    def compressed(name: str, page: str, options: Options) -> bytes:
        return gzip.compress(current(page, over_nats(name, page, options)), 1)

    async def respond(message: Msg) -> None:
        addressee, page = message.subject.split(".")[-2:]
        options = tuple(
            (_HTTP_NAMES.get(key, key), value) for key, value in json.loads(message.data or "{}").items()
        )
        for name in fleet.servers if addressee == "PING" else [names[addressee]]:
            body = await asyncio.to_thread(compressed, name, page.lower(), options)
            await client.publish(message.reply, body, headers={"Content-Encoding": "gzip"})

    async def respond_meanwhile(message: Msg) -> None:
        """A small request that waited for a large reply would look like a stall."""
        responses.create_task(respond(message))

    client = await nats.connect(broker)
    async with asyncio.TaskGroup() as responses, monitoring_ports(fleet.servers, handle) as urls:
        requests = await client.subscribe("$SYS.REQ.SERVER.*.*", cb=respond_meanwhile)
        await client.flush()
        print(json.dumps({"urls": list(urls.values()), "accounts": list(fleet.accounts)}), flush=True)
        await asyncio.to_thread(sys.stdin.read)
        await requests.unsubscribe()
    await client.close()


if __name__ == "__main__":
    shape, size, broker = sys.argv[1:]
    fleet = wide_fleet(int(size)) if shape == "wide" else reference_fleet(int(size), shape == "one-account")
    if shape != "wide":
        add_watchers(fleet, WATCHER)
    asyncio.run(serve(fleet, broker))

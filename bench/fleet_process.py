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

from bench.fleet import Fleet, reference_fleet, wide_fleet
from bench.moving_counters import brought_up_to_date, mark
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
        body = memoryview(current(page, over_http(name, page, tuple(request.query.items()))))
        response = web.StreamResponse()
        # The timing gives up on a request while this process is busy building a reply.
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for start in range(0, len(body), 2**18):
                await response.write(body[start : start + 2**18])
        return response

    async def respond(message: Msg) -> None:
        addressee, page = message.subject.split(".")[-2:]
        options = tuple(
            (_HTTP_NAMES.get(key, key), value) for key, value in json.loads(message.data or "{}").items()
        )
        for name in fleet.servers if addressee == "PING" else [names[addressee]]:
            body = gzip.compress(current(page.lower(), over_nats(name, page.lower(), options)), 1)
            await client.publish(message.reply, body, headers={"Content-Encoding": "gzip"})

    client = await nats.connect(broker)
    await client.subscribe("$SYS.REQ.SERVER.*.*", cb=respond)
    await client.flush()
    async with monitoring_ports(fleet.servers, handle) as urls:
        print(json.dumps({"urls": list(urls.values()), "accounts": list(fleet.accounts)}), flush=True)
        await asyncio.to_thread(sys.stdin.read)
    await client.close()


if __name__ == "__main__":
    shape, size, broker = sys.argv[1:]
    fleet = wide_fleet(int(size)) if shape == "wide" else reference_fleet(int(size), shape == "one-account")
    asyncio.run(serve(fleet, broker))

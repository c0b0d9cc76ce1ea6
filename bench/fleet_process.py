"""Serves the reference fleet over HTTP and as the system account, until stdin closes."""

import asyncio
import gzip
import json
import sys
from functools import cache

import msgspec
import nats
from aiohttp import web
from nats.aio.msg import Msg

from bench.fleet import reference_fleet
from bench.replies import answer, server_id
from bench.serving import indented, monitoring_ports

Options = tuple[tuple[str, object], ...]
_HTTP_NAMES = {"consumer": "consumers", "account": "acc"}


async def serve(scale: int, one_account: bool, broker: str) -> None:
    fleet = reference_fleet(scale, one_account)
    names = {server_id(fleet, name): name for name in fleet.servers}

    @cache
    def over_http(name: str, page: str, options: Options) -> bytes:
        return indented(answer(fleet, name, page, dict(options)))

    @cache
    def over_nats(name: str, page: str, options: Options) -> bytes:
        return gzip.compress(msgspec.json.encode({"data": answer(fleet, name, page, dict(options))}), 1)

    async def handle(name: str, request: web.Request) -> web.StreamResponse:
        body = memoryview(over_http(name, request.match_info["page"], tuple(request.query.items())))
        response = web.StreamResponse()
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
            await client.publish(
                message.reply, over_nats(name, page.lower(), options), headers={"Content-Encoding": "gzip"}
            )

    client = await nats.connect(broker)
    await client.subscribe("$SYS.REQ.SERVER.*.*", cb=respond)
    await client.flush()
    async with monitoring_ports(fleet.servers, handle) as urls:
        print(json.dumps({"urls": list(urls.values()), "accounts": list(fleet.accounts)}), flush=True)
        await asyncio.to_thread(sys.stdin.read)
    await client.close()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2] == "True", sys.argv[3]))

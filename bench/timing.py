"""What timing the servers costs the exporter, at several sizes."""

import asyncio
import json
import subprocess
import sys
import time

from aiohttp import web

from bench.fleet import Fleet
from bench.replies import answer
from bench.serving import indented, monitoring_ports
from nats_balance.common.clock import Clock
from nats_balance.config.loader import ConfigInputs
from nats_balance.daemon.monitor import Monitor

SECONDS = 15


async def timing_cost(size: int) -> dict[str, float]:
    """The servers are simulated here, and the exporter runs in a process of its own."""
    fleet = Fleet.of(size)
    replies: dict[tuple[str, str], bytes] = {}

    async def handle(name: str, request: web.Request) -> web.Response:
        if (name, request.path_qs) not in replies:
            replies[name, request.path_qs] = indented(
                answer(fleet, name, request.match_info["page"], request.query)
            )
        return web.Response(body=replies[name, request.path_qs])

    async with monitoring_ports(fleet.servers, handle) as urls:
        command = (sys.executable, "-m", "bench.timing", ",".join(urls.values()))
        process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
        return dict(json.loads((await process.communicate())[0]))


async def _between_two_polls(targets: str) -> dict[str, float]:
    monitor = Monitor(ConfigInputs(None, {"NATS_BALANCE_TARGETS": targets}).load(), Clock())
    monitor.reader.time_the_servers()
    await monitor.poll()
    began = time.process_time()
    await asyncio.sleep(SECONDS)
    cpu = time.process_time() - began
    metrics = (await monitor.poll()).metrics
    await monitor.close()
    assert metrics.count(b"\nnats_balance_server_response_seconds") == len(monitor.config.targets)
    return {"cores": cpu / SECONDS}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_between_two_polls(sys.argv[1]))))

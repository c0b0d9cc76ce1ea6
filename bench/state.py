"""What the state folder costs: at each poll, on the disk, and at a start."""

import asyncio
import contextlib
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp

from nats_balance.common.clock import Clock
from nats_balance.config.loader import ConfigInputs
from nats_balance.daemon.loop import PollLoop
from nats_balance.daemon.service import tune_interpreter
from nats_balance.demo.servers import Ports, eventually

_POLLS = 16


class _CostedLoop(PollLoop):
    """Two runs differ by more than the state costs, so its part is timed within one."""

    saving = 0.0

    async def _save(self, *arguments: Any) -> None:
        began = time.process_time()
        await super()._save(*arguments)
        await self.until_saved()
        self.saving = time.process_time() - began


async def poll_cost(urls: list[str], folder: Path, scale: int) -> dict[str, float]:
    # These polls have no pause. This window has the rates written about every fourth one, as by default.
    window = f"{15 * scale}s"
    command = (sys.executable, "-m", "bench.state", ",".join(urls), str(folder), window)
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    return dict(json.loads((await process.communicate())[0]))


async def seconds_to_start(urls: list[str], *options: str) -> dict[str, float]:
    """Time the real command until it listens, until its first poll has ended, and over a search."""
    with contextlib.closing(Ports()) as ports:
        address, began = f"127.0.0.1:{ports.take()}", time.perf_counter()
        command = ("serve", *urls, "--listen", address, "--timeout", "5m", "--log-level", "error", *options)
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "nats_balance", *command)

        async def answers(path: str) -> bool:
            with contextlib.suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"http://{address}{path}") as response:
                    return response.ok
            return False

        figures = {}
        try:
            for name, path in (("listens", "/healthz"), ("ready", "/readyz")):
                await eventually(lambda path=path: answers(path), path, 300)
                figures[name] = time.perf_counter() - began
            began = time.perf_counter()
            assert await answers("/api/events?stream=STREAM-7")
            return figures | {"search": time.perf_counter() - began}
        finally:
            process.terminate()
            await process.wait()


async def _polls(targets: str, folder: str, window: str) -> dict[str, float]:
    settings = {"TARGETS": targets, "STATE_DIR": folder, "LOG_LEVEL": "error", "TIMEOUT": "5m"}
    settings["CHECKS_LOAD_IMBALANCE_WINDOW"] = window
    config = ConfigInputs(None, {f"NATS_BALANCE_{key}": value for key, value in settings.items()}).load()
    loop, whole, saving = _CostedLoop(config, lambda: config, Clock()), [], []
    tune_interpreter()
    await loop.poll()
    blocks = resource.getrusage(resource.RUSAGE_SELF).ru_oublock
    for _ in range(_POLLS):
        began = time.process_time()
        await loop.poll()
        whole.append(time.process_time() - began)
        saving.append(loop.saving)
    usage, state = resource.getrusage(resource.RUSAGE_SELF), loop.monitor.stats.state
    assert state.is_writable, state.problems
    await loop.close()
    return {
        "saving": statistics.mean(saving),
        "poll": statistics.mean(whole) - statistics.mean(saving),
        "written": (usage.ru_oublock - blocks) * 512 / _POLLS,
        "size": state.size or 0,
        "peak": usage.ru_maxrss * 1024,
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_polls(*sys.argv[1:]))))

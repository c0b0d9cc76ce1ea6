"""What the real commands cost, as processes of their own."""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    cpu: float
    seconds: float
    peak: int


def _run(arguments: list[str]) -> Cost:
    env = os.environ | {"NATS_BALANCE_TIMEOUT": "5m"}
    began = time.perf_counter()
    command = [sys.executable, "-m", "nats_balance", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in ((0,) if arguments[0] == "verify" else (0, 1)), arguments[0]
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss * 1024)


async def cost_of(*arguments: str) -> Cost:
    return await asyncio.to_thread(_run, list(arguments))


def seconds_to_answer(flag: str) -> float:
    return statistics.median(_run([flag]).seconds for _ in range(5))

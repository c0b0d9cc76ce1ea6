"""Asks the operator a question, while connections stay served and Ctrl-C stays heard."""

import asyncio
import sys
from concurrent.futures import Future
from threading import Thread


async def confirm(question: str) -> bool:
    print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
    answer = Future[bytes]()
    answer.set_running_or_notify_cancel()
    # A daemon thread, because after Ctrl-C it still waits for a line.
    Thread(target=lambda: answer.set_result(_read_line()), daemon=True).start()
    return (await asyncio.wrap_future(answer)).strip().lower() in (b"y", b"yes")


def _read_line() -> bytes:
    try:
        # Unbuffered: Python aborts at exit if a thread holds the lock of sys.stdin's buffer.
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            return stdin.readline()
    except OSError:
        return b""

"""Runs the poll loop beside the web server, until a signal."""

import asyncio
import contextlib
import ctypes
import gc
import platform
import signal
import ssl
import sys
from typing import Any

from nats_balance.daemon.listener import listen
from nats_balance.daemon.loop import PollLoop
from nats_balance.web.app import make_app
from nats_balance.web.security import PortSecurity

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def listening(loop: PollLoop) -> contextlib.AbstractAsyncContextManager[str]:
    """Serve `loop`'s publications. Gives the URL."""
    config = loop.monitor.config
    security = PortSecurity(config.web_config_file)
    return listen(make_app(loop, security, loop.clock), security, config, loop, loop.note_web_config)


def tune_interpreter() -> None:
    """For a process that churns through millions of short-lived objects while it answers scrapes."""
    # A scrape needs the interpreter's lock back from the analysing thread a dozen times.
    sys.setswitchinterval(0.001)
    # Polls make almost no cycles, so look for them seldom, and never among the imported modules.
    gc.freeze()
    gc.set_threshold(10_000, 4, 50)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise the large tables of each poll leave holes in the heap, which is then a fifth larger.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**20)
        # The next poll needs again what this one frees, and each page that is given back costs a fault.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**24)
        # The threads take turns, so a heap for each would only hold more free memory.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def note_lost_error(loop: PollLoop, context: dict[str, Any]) -> None:
    """Log and count an error that ended a background task or a callback."""
    error = context.get("exception")
    # Peers that vanish or fail a handshake are no fault of ours.
    is_harmless = isinstance(error, ConnectionError | ssl.SSLError) or type(error).__module__ == "nats.errors"
    if isinstance(error, Exception) and not is_harmless:
        loop.note_failure("background task", error)


async def serve(loop: PollLoop) -> None:
    tune_interpreter()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, loop.request_reload)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    asyncio.get_running_loop().set_exception_handler(lambda _, context: note_lost_error(loop, context))
    try:
        async with listening(loop):
            await loop.run()
    except asyncio.CancelledError:
        loop.log.info("stopped")
        raise

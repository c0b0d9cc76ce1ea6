"""Runs the poll loop beside the web server, until a signal."""

import asyncio
import contextlib
import ctypes
import gc
import os
import platform
import signal
import ssl
import sys
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from nats_balance import __version__
from nats_balance.config.values import Address, ConfigError
from nats_balance.daemon.loop import PollLoop
from nats_balance.web.app import make_app
from nats_balance.web.guard import REREAD_SECONDS, Guard

_M_MMAP_THRESHOLD = -3


@contextlib.asynccontextmanager
async def listening(loop: PollLoop) -> AsyncIterator[str]:
    """Serve `loop`'s publications. Gives the URL."""
    config = loop.monitor.config
    guard = Guard(config.web_config_file)
    runner = web.AppRunner(
        make_app(loop, guard, loop.clock), access_log=None, shutdown_timeout=1, keepalive_timeout=120
    )
    await runner.setup()
    following = asyncio.create_task(_follow_web_config(guard, loop))
    try:
        try:
            await web.TCPSite(
                runner, config.listen.host or None, config.listen.port, ssl_context=guard.tls
            ).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no such host"
            raise ConfigError(
                f"cannot listen on {config.listen}: {cause}; choose another address with --listen"
            ) from None
        address = Address(config.listen.host or "localhost", runner.addresses[0][1])
        url = f"{'https' if guard.tls else 'http'}://{address}"
        loop.log.info(
            "serving", url=url, version=__version__, targets=[target.label for target in config.targets]
        )
        yield url
    finally:
        following.cancel()
        await runner.cleanup()


async def _follow_web_config(guard: Guard, loop: PollLoop) -> None:
    complaint = ""
    while True:
        await asyncio.sleep(REREAD_SECONDS)
        before, complaint = complaint, ""
        try:
            if guard.refresh():
                loop.log.info("web config reloaded")
        except Exception as error:
            complaint = str(error) if isinstance(error, ConfigError) else type(error).__name__
            if complaint != before:
                loop.log.error("the new web config is bad, so the old one stays", cause=complaint)
        loop.monitor.update_stats(web_config_is_current=not complaint)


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

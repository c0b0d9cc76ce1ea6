"""Runs the poll loop beside the web server, until a signal."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
from collections.abc import AsyncIterator

from aiohttp import web

from nats_balance import __version__
from nats_balance.config.values import Address, ConfigError
from nats_balance.daemon.loop import PollLoop
from nats_balance.web.app import make_app
from nats_balance.web.guard import Guard


@contextlib.asynccontextmanager
async def listening(loop: PollLoop) -> AsyncIterator[str]:
    """Serve `loop`'s publications. Gives the URL."""
    config = loop.monitor.config
    guard = Guard(config.web_config_file)
    runner = web.AppRunner(make_app(loop, guard), access_log=None, shutdown_timeout=1, keepalive_timeout=120)
    await runner.setup()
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
        await runner.cleanup()


def tune_interpreter() -> None:
    """For a process that churns through millions of short-lived objects while it answers scrapes."""
    # A scrape needs the interpreter's lock back from the analysing thread a dozen times.
    sys.setswitchinterval(0.001)
    # Polls make almost no cycles, so look for them seldom, and never among the imported modules.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


async def serve(loop: PollLoop) -> None:
    tune_interpreter()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, loop.request_reload)
    try:
        async with listening(loop):
            await loop.run()
    except asyncio.CancelledError:
        loop.log.info("stopped")
        raise

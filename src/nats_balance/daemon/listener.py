"""Serves an application on our port, and follows changes to the web config."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from typing import Protocol

from aiohttp import web

from nats_balance import __version__
from nats_balance.config.schema import Config
from nats_balance.config.values import Address, ConfigError
from nats_balance.daemon.logs import Logger
from nats_balance.web.security import PortSecurity

_REREAD_SECONDS = 1


class Service(Protocol):
    log: Logger
    """A reload may replace it."""


@contextlib.asynccontextmanager
async def listen(
    app: web.Application,
    security: PortSecurity,
    config: Config,
    service: Service,
    on_web_config: Callable[[bool], None] | None = None,
    shutdown_timeout: float = 1,
) -> AsyncIterator[str]:
    """Gives the URL. Raises ConfigError. `on_web_config` gets whether the file is the one in use."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=shutdown_timeout, keepalive_timeout=120)
    await runner.setup()
    following = asyncio.create_task(_follow_web_config(security, service, on_web_config))
    try:
        try:
            await web.TCPSite(
                runner, config.listen.host or None, config.listen.port, ssl_context=security.tls
            ).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no such host"
            raise ConfigError(
                f"cannot listen on {config.listen}: {cause}; choose another address with --listen"
            ) from None
        address = Address(config.listen.host or "localhost", runner.addresses[0][1])
        url = f"{'https' if security.tls else 'http'}://{address}"
        service.log.info(
            "serving", url=url, version=__version__, targets=[target.label for target in config.targets]
        )
        yield url
    finally:
        following.cancel()
        await runner.cleanup()


async def _follow_web_config(
    security: PortSecurity, service: Service, on_web_config: Callable[[bool], None] | None
) -> None:
    complaint = ""
    while True:
        await asyncio.sleep(_REREAD_SECONDS)
        before, complaint = complaint, ""
        try:
            if security.refresh():
                service.log.info("web config reloaded")
        except Exception as error:
            complaint = str(error) if isinstance(error, ConfigError) else type(error).__name__
            if complaint != before:
                service.log.error("the new web config is bad, so the old one stays", cause=complaint)
        if on_web_config:
            on_web_config(not complaint)

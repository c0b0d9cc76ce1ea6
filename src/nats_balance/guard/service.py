"""Runs the webhook, until a signal."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from nats_balance.daemon.listener import listen
from nats_balance.daemon.logs import make_logger
from nats_balance.guard.admission import Admission
from nats_balance.guard.follower import Follower
from nats_balance.guard.kubernetes import KubernetesApi
from nats_balance.guard.readings import FetchDamage
from nats_balance.guard.routes import make_app
from nats_balance.reader.reader import Reader
from nats_balance.web.security import PortSecurity

_LONGEST_ANSWER_SECONDS = 15


@contextlib.asynccontextmanager
async def guarding(
    reader: Reader, environment: Mapping[str, str], fetch_damage: FetchDamage | None = None
) -> AsyncIterator[str]:
    """Gives the URL. Raises ConfigError."""
    config, log = reader.config, make_logger(reader.config)
    security = PortSecurity(config.web_config_file)
    async with contextlib.AsyncExitStack() as stack:
        api = None
        if config.guard.lease:
            api = await stack.enter_async_context(KubernetesApi(config.guard, environment))
        else:
            log.warning("without guard.lease the turn is in memory, so run only one instance")
        if not security.tls:
            log.warning("the API server calls a webhook only over TLS; see --web.config.file")
        admission = Admission(reader, api, fetch_damage, log)
        stack.push_async_callback(admission.readings.close)
        follower = Follower(admission)
        for work in (follower.run, follower.wake_controller_once):
            stack.push_async_callback(_cancel, asyncio.create_task(work()))
        app = make_app(admission, security)
        yield await stack.enter_async_context(
            listen(app, security, config, admission, shutdown_timeout=_LONGEST_ANSWER_SECONDS)
        )


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)

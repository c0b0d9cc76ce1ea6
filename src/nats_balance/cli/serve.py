import asyncio

from nats_balance.cli.invocation import Invocation, load_config
from nats_balance.cli.options import with_shared_options
from nats_balance.common.signals import until_signal
from nats_balance.daemon import service
from nats_balance.daemon.loop import PollLoop


@with_shared_options(serves=True)
def serve(invocation: Invocation) -> None:
    """Run the exporter: /metrics, a status page and probes.

    SIGHUP reloads the config. SIGTERM stops it.

    \b
    Examples:
      nats-balance serve dns+http://nats-headless:8222
      NATS_BALANCE_NATS_CREDS_FILE=sys.creds nats-balance serve tls://nats.example.com
      nats-balance serve --config nats-balance.yaml --listen 127.0.0.1:7778 --state-dir /var/lib/nats-balance
    """
    loop = PollLoop(
        invocation.config,
        lambda: load_config(invocation.inputs),
        invocation.clock,
        invocation.saved(),
        invocation.connector,
    )
    asyncio.run(until_signal(service.serve(loop)))

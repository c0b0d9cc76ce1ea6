"""Opens every connection to a cluster. It is passed in, so that a test can put servers in memory."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.config.access import AccountLogin
from nats_balance.config.schema import Config
from nats_balance.config.targets import Target
from nats_balance.config.values import Address

# Each client library is slow to import, and most invocations need only one. So the imports are late.
if TYPE_CHECKING:
    from nats_balance.transport.endpoint import Source, Traffic
    from nats_balance.transport.large_replies import LargeReplies
    from nats_balance.transport.system.advisories import AdvisoryInbox
    from nats_balance.transport.system.nats_client import Connection


@dataclass(frozen=True)
class SourceContext:
    """What the sources of one poller share."""

    config: Config
    clock: Clock
    failures: Failures
    traffic: "Traffic"
    large_replies: "LargeReplies"
    inbox: "AdvisoryInbox | None"
    """None if nobody wants the advisories."""


class Connector:
    def open_source(self, target: Target, context: SourceContext) -> "Source":
        """Return the source of a target's monitoring pages. It connects when it is first read."""
        config, traffic, large_replies = context.config, context.traffic, context.large_replies
        if target.is_system_account:
            from nats_balance.transport.system.source import SystemSource

            return SystemSource(
                target, config, traffic, large_replies, context.inbox, context.clock, context.failures
            )
        from nats_balance.transport.http.source import HttpSource

        return HttpSource(target, config, traffic, large_replies)

    async def connect(
        self, login: AccountLogin, timeout: float, name: str = "nats-balance", via: Address | None = None
    ) -> "Connection":
        """Log in to an account, at the first of its URLs that answers or else `via`. Raises ReadError."""
        from nats_balance.transport.system import nats_client

        return await nats_client.at_any_url(login, partial(nats_client.connect, name=name, via=via), timeout)

    async def server_id(self, login: AccountLogin, timeout: float) -> str:
        """Return the id of the server that a login's URLs lead to. Raises ReadError."""
        from nats_balance.transport.system import nats_client

        return await nats_client.at_any_url(login, nats_client.server_id_at, timeout)

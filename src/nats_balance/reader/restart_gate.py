"""Waits until a server can restart."""

from collections.abc import Callable

from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.analysis.readiness import why_unhealthy
from nats_balance.analysis.restart import RestartVerdict, judge_restart
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.model.snapshot import Release
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.reader import Reader

_ASK_AGAIN_SECONDS = 2

OnWaiting = Callable[[RestartVerdict | UnanswerableError, float], None]
"""Gets each answer that is not a yes, and the seconds that are left."""


class CanRestart(Condition, frozen=True):
    server: str


def restart_verdict(state: ClusterState, name: str, to_version: Release = ()) -> RestartVerdict:
    require_a_view(state.snapshot, state.domains)
    return judge_restart(state.snapshot, state.domains, find_server(state.domains, name), to_version)


async def wait_until_safe(
    reader: Reader, name: str, timeout: float, on_waiting: OnWaiting, to_version: Release = ()
) -> RestartVerdict:
    """Return a yes once it has held for `confirm_after`, or else the last answer after `timeout`."""
    clock, config = reader.clock, reader.config
    deadline, debouncer = clock.now() + timeout, Debouncer(seconds=config.confirm_after)
    while True:
        began = clock.now()
        state = await reader.read_confirmed()
        debouncer.next_poll(began, clock.now())
        left = deadline - clock.now()
        try:
            verdict = restart_verdict(state, name, to_version)
        except UnanswerableError as error:
            # With the whole cluster in view, waiting will not fix a mistyped name.
            if left <= 0 or (state.domains and not why_unhealthy(state.domains)):
                raise
            on_waiting(error, left)
        else:
            if verdict.safe:
                if debouncer.observe(CanRestart(name)).confirmed:
                    return verdict
                await clock.sleep(config.confirm_after / 4)
                continue
            if left <= 0:
                return verdict
            on_waiting(verdict, left)
        await clock.sleep(min(_ASK_AGAIN_SECONDS, config.interval, left))

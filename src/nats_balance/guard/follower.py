"""Between the requests: ends the turn when it is over, and wakes a rollout that may go on."""

import asyncio
import contextlib

from nats_balance.guard.admission import Admission, Candidate
from nats_balance.guard.kubernetes import ApiError, KubernetesApi

_IDLE_SECONDS = 300
"""A reading now and then keeps the members and their addresses known."""
_SHORTEST_REST = 1
_UNTIL_IN_SERVICE_SECONDS = 15
_STILL_WANTED_SECONDS = 60
"""Only another try shows that the rollout has not been undone."""


class Follower:
    def __init__(self, admission: Admission) -> None:
        self._admission, self._clock, self._log = admission, admission.reader.clock, admission.log
        self._complaint = ""

    async def run(self) -> None:
        admission = self._admission
        while True:
            admission.was_asked.clear()
            await self._step_or_complain()
            await self._clock.sleep(max(_SHORTEST_REST, admission.reader.latest.rest_seconds))
            if not (admission.turns.last_seen or admission.held or self._complaint):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await admission.was_asked.wait()

    async def wake_controller_once(self) -> None:
        """A rollout that an earlier process has held may be deep in its back-off."""
        api, names = self._admission.api, self._admission.names
        # Were we not in the Service yet, the controller's next try could pass unasked.
        await self._clock.sleep(_UNTIL_IN_SERVICE_SECONDS)
        for pod in names.pods_of(self._admission.reader.latest.snapshot.servers) if api else ():
            with contextlib.suppress(ApiError):
                assert api
                await api.touch(pod, f"{self._clock.wall():.3f}")
                return

    async def _step_or_complain(self) -> None:
        before, self._complaint = self._complaint, ""
        try:
            await self._step()
        except ApiError as error:
            self._complaint = str(error)
            if self._complaint != before:
                self._log.error("the Kubernetes API failed", cause=self._complaint)
        except Exception as error:
            self._log.error("internal error", part="follower", exc_info=error)
        for part, failure in self._admission.reader.failures.take():
            self._log.error("internal error", part=part, exc_info=failure)

    async def _step(self) -> None:
        admission, api = self._admission, self._admission.api
        admission.held.forget_abandoned()
        state = await admission.readings.fresh()
        stored = await admission.turns.read()
        if stored.turn:
            holder = await api.pod(stored.turn.pod) if api else None
            if ending := await admission.turns.end_if_over(stored, state, holder):
                self._log.info("turn ended", pod=stored.turn.pod, reason=ending)
        if api:
            await self._wake_controller(api)

    async def _wake_controller(self, api: KubernetesApi) -> None:
        admission = self._admission
        for name, pod in (await api.pods(list(admission.held))).items():
            held = admission.held.get(name)
            if held is None:
                continue
            # Another instance of the guard may have let it go.
            if pod is None or pod.is_terminating or held.uid not in ("", pod.metadata.uid):
                del admission.held[name]
            elif held.controller_waits and (
                self._clock.now() - held.asked_at > _STILL_WANTED_SECONDS
                or (await admission.decide(Candidate(name, pod, is_dry_run=True))).is_allowed
            ):
                # First, because the controller's next request can overtake the answer.
                admission.held.expect_retry(name)
                try:
                    await api.touch(name, f"{self._clock.wall():.3f}")
                except ApiError:
                    held.controller_waits = True
                    raise

"""Decides each request to stop a pod."""

import asyncio
import contextlib
from collections import Counter
from dataclasses import dataclass

from nats_balance.common.shell import shell_line
from nats_balance.common.text import listing
from nats_balance.daemon.logs import Logger
from nats_balance.guard.held_pods import HeldPods
from nats_balance.guard.kubernetes import ApiError, KubernetesApi
from nats_balance.guard.pods import ALLOW_ANNOTATION, Pod, PodNames
from nats_balance.guard.readings import FetchDamage, Readings
from nats_balance.guard.review import Request
from nats_balance.guard.turn_store import LeaseStore, MemoryStore
from nats_balance.guard.turns import Turns
from nats_balance.guard.verdicts import KINDS, Decision, cannot_tell, is_down, judge, server_named
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.reader import Reader


@dataclass
class Candidate:
    """A pod that someone wants to stop."""

    name: str
    pod: Pod | None
    """None where it cannot be read."""
    is_dry_run: bool


class Admission:
    def __init__(
        self, reader: Reader, api: KubernetesApi | None, fetch_damage: FetchDamage | None, log: Logger
    ) -> None:
        self.reader, self.api, self.log = reader, api, log
        self.names = PodNames(reader.config.guard)
        self.readings = Readings(reader, fetch_damage)
        self.turns = Turns(LeaseStore(api) if api else MemoryStore(), reader.config, reader.clock)
        self.held = HeldPods(reader.clock)
        self.decisions = Counter(dict.fromkeys((*KINDS, "dry_run"), 0))
        self.was_asked = asyncio.Event()

    async def answer(self, request: Request, timeout: float) -> Decision:
        """It never fails or runs late, because the API server may take either for a yes."""
        servers = self.reader.latest.snapshot.servers
        is_a_stop = request.is_eviction or request.is_from_controller
        if not (is_a_stop and self.names.is_guarded(request.namespace, request.name, servers)):
            self.decisions["other_pod"] += 1
            return Decision("other_pod")
        candidate = Candidate(request.name, request.pod, request.is_dry_run)
        name = self.names.server_of(request.name)
        try:
            async with asyncio.timeout(timeout):
                decision = await self._decide_on_request(candidate)
        except TimeoutError:
            decision = cannot_tell(name, "the cluster is still being read. Ask again in a few seconds")
        except ApiError as error:
            decision = cannot_tell(name, str(error))
        except Exception as error:
            self.log.error("internal error", part="admission", exc_info=error)
            decision = cannot_tell(name, "that failed inside the guard; see its log")
        self._record(request, candidate, decision)
        if decision.is_allowed:
            return decision if request.is_dry_run else Decision(decision.kind)
        return Decision(decision.kind, f"{decision.reason} {_last_resort(request, candidate)}")

    async def decide(self, candidate: Candidate) -> Decision:
        """Unless it is a dry run, a yes takes the turn. Raises ApiError."""
        name, pod = self.names.server_of(candidate.name), candidate.pod
        if pod and (pod.is_terminating or pod.is_stopped):
            return Decision("already_down", f"{name} is down already.")
        if pod and pod.is_annotated:
            await self._take_free_turn(candidate, self.reader.latest)
            return Decision("annotated", f"{candidate.name} has the annotation {ALLOW_ANNOTATION}.")
        state = await self.readings.fresh()
        if is_down(name, pod, state):
            await self._take_free_turn(candidate, state)
            return Decision("already_down", f"{name} is down already.")
        return await self._decide_on_turn(candidate, state)

    async def _decide_on_request(self, candidate: Candidate) -> Decision:
        if self.api and candidate.pod is None:
            # Without it, the cluster can still show that the server is down.
            with contextlib.suppress(ApiError):
                candidate.pod = await self.api.pod(candidate.name)
                if candidate.pod is None:
                    return Decision("already_down", f"There is no pod {candidate.name}.")
        return await self.decide(candidate)

    async def _decide_on_turn(self, candidate: Candidate, state: ClusterState) -> Decision:
        name, stored = self.names.server_of(candidate.name), await self.turns.read()
        if stored.turn and stored.turn.pod != candidate.name:
            why = self.turns.why_it_lasts(stored.turn, state)
            return Decision("turn_taken", f"No: {stored.turn.pod} has the turn. {why}")
        decision = judge(name, state)
        if not decision.is_allowed:
            return decision
        if self.readings.why_damage_is_unknown:
            return cannot_tell(name, self.readings.why_damage_is_unknown)
        if stopping := await self._others_stopping(candidate, state):
            reason = f"No: the cluster is losing {listing(stopping)}, or has just had no answer from there."
            return Decision("unsafe", f"{reason} Wait until every server is back.")
        server = server_named(name, state)
        assert server
        if candidate.is_dry_run or await self.turns.take(stored, candidate.name, server):
            return decision
        return Decision("turn_taken", "No: another request has just taken the turn.")

    async def _others_stopping(self, candidate: Candidate, state: ClusterState) -> list[str]:
        """Return what has stopped since the reading, or was deleted by hand and is about to."""
        pods: dict[str, Pod | None] = {}
        if self.api:
            members = [server for server in state.snapshot.servers if server.member]
            pods = await self.api.pods(self.names.pods_of(members))
        terminating = [
            name for name, pod in pods.items() if pod and pod.is_terminating and name != candidate.name
        ]
        return terminating or await self.readings.changed_since(state)

    async def _take_free_turn(self, candidate: Candidate, state: ClusterState) -> None:
        """For a pod that goes regardless. While its server answers, nothing else would hold the next one."""
        server = server_named(self.names.server_of(candidate.name), state)
        if server and server.answered and not candidate.is_dry_run:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(1):
                    stored = await self.turns.read()
                    if stored.turn is None:
                        await self.turns.take(stored, candidate.name, server)

    def _record(self, request: Request, candidate: Candidate, decision: Decision) -> None:
        self.decisions["dry_run" if request.is_dry_run else decision.kind] += 1
        self.was_asked.set()
        if request.is_dry_run:
            return
        uid = candidate.pod.metadata.uid if candidate.pod else ""
        fields = {"pod": request.name, "user": request.user_info.username, "reason": decision.reason}
        if decision.is_allowed:
            self.held.pop(request.name, None)
            self.log.info("pod may stop", **fields)
        elif self.held.hold(request.name, uid, decision.reason, by_controller=request.is_from_controller):
            self.log.warning("pod held", **fields)


def _last_resort(request: Request, candidate: Candidate) -> str:
    action = ["annotate", "pod", request.name, f"{ALLOW_ANNOTATION}=true"]
    # An eviction does not come with its pod, so an annotation helps only if that can be read.
    if candidate.pod is None:
        action = ["delete", "pod", request.name]
    return f"To let it go regardless: {shell_line('kubectl', '-n', request.namespace, *action)}"

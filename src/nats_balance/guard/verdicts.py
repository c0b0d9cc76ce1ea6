"""What a reading of the cluster says about stopping one pod."""

from typing import Literal, NamedTuple, get_args

from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.analysis.restart import judge_restart
from nats_balance.common.shell import runbook
from nats_balance.common.text import listing
from nats_balance.guard.pods import Pod
from nats_balance.model.snapshot import Asset, Server
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.report.restart import restart_refusal

Yes = Literal["allowed", "already_down", "annotated", "other_pod"]
No = Literal["unsafe", "turn_taken", "unknown"]
KINDS = (*get_args(Yes), *get_args(No))


class Decision(NamedTuple):
    kind: Yes | No
    reason: str = ""

    @property
    def is_allowed(self) -> bool:
        return self.kind in get_args(Yes)


def cannot_tell(name: str, reason: str) -> Decision:
    return Decision("unknown", f"Cannot tell whether {name} can restart: {reason.rstrip('.')}.")


def _servers_named(name: str, state: ClusterState) -> list[Server]:
    named = [server for server in state.snapshot.servers if name in server.names]
    return [server for server in named if server.member] or named


def server_named(name: str, state: ClusterState) -> Server | None:
    """None also if several have that name."""
    named = _servers_named(name, state)
    return named[0] if len(named) == 1 else None


def is_down(name: str, pod: Pod | None, state: ClusterState) -> bool:
    """That a server does not answer us is not enough, because the fault may be on our side."""
    if len(_servers_named(name, state)) > 1:
        return False
    server = server_named(name, state)
    domain = state.domain_of(Asset(server.domain)) if server else None
    if server and server.answered:
        others = (own for own in state.snapshot.servers if own.domain == server.domain)
        has_left = (
            domain and domain.record.conflict and not server.cluster and any(own.cluster for own in others)
        )
        return server.state != "ready" or bool(has_left)
    if server and domain and domain.meta and domain.meta.healthy is not None:
        contacts = (own.contact for own in domain.meta.sample.replicas if own.server == server.name)
        if next(contacts, "unknown") in ("silent", "offline"):
            return True
    return bool(pod and pod.is_unready and not (server and server.still_heard))


def judge(name: str, state: ClusterState) -> Decision:
    """The answer of `can-restart`, which here also needs every other server to be up."""
    known = server_named(name, state)
    try:
        require_a_view(state.snapshot, state.domains)
        if known and known.answered and not known.member and _has_meta_leader(known, state):
            return Decision("allowed", f"{name} is no member of the meta group.")
        server = find_server(state.domains, name)
    except UnanswerableError as error:
        hint = ". If the pod's name lacks a prefix or a domain, set guard.server_prefix"
        return cannot_tell(name, f"{error}{'' if known or not state.domains else hint}")
    verdict = judge_restart(state.snapshot, state.domains, server)
    if not verdict.safe:
        return Decision("unknown" if verdict.safe is None else "unsafe", restart_refusal(verdict))
    domain = state.domain_of(Asset(server.domain))
    assert domain
    if down := sorted({*verdict.already_down, *domain.not_ready} - {server.name}):
        step = f"Bring it back, or if it is gone for good, retire it: {runbook('guide_retire_server')}"
        return Decision("unsafe", f"No: the cluster is already without {listing(down)}. Next: {step}.")
    return Decision("allowed", f"{name} can restart.")


def _has_meta_leader(server: Server, state: ClusterState) -> bool:
    """Only that knows who the members are."""
    domain = state.domain_of(Asset(server.domain))
    return bool(domain and domain.meta and domain.meta.healthy is not None)

"""Whether one server can be removed for good."""

from collections.abc import Sequence
from dataclasses import dataclass

from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import groups_in, outage
from nats_balance.analysis.what_if import FILTERED, doubts_about
from nats_balance.common.text import count, size
from nats_balance.model.snapshot import Asset, Server, Snapshot


@dataclass
class RemovalVerdict:
    server: Server
    holds: list[Asset]
    """With what is on its way there, and what it is assigned and does not run."""
    meta_blocks: bool
    leads_meta: bool
    meta_size_after: int | None
    doubts: list[str]

    @property
    def safe(self) -> bool | None:
        if self.holds or self.meta_blocks:
            return False
        return None if self.doubts else True


def judge_removal(snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server) -> RemovalVerdict:
    domain = next(domain for domain in domains if domain.name == server.domain)
    name = server.name
    holds = {
        group.asset
        for group in groups_in(
            cohort
            for cohort in domain.cohorts
            if name in cohort.members or (cohort.sample.move and name in cohort.sample.move.arriving)
        )
    }
    holds |= {s.asset for s in domain.record.symptoms if s.kind == "not_running" and s.server == name}
    meta = outage(domain, {name}).meta_has_quorum
    doubts = doubts_about(domain, meta, [])
    if not holds:
        doubts += filter(None, [_why_more_may_hide(snapshot, server)])
    return RemovalVerdict(
        server=server,
        holds=sorted(holds),
        meta_blocks=meta is False,
        leads_meta=bool(domain.meta and domain.meta.leader == name),
        meta_size_after=domain.meta.size - 1 if domain.meta else None,
        doubts=doubts,
    )


def _why_more_may_hide(snapshot: Snapshot, server: Server) -> str:
    name = server.name
    if snapshot.filtered:
        return FILTERED
    if server.state != "ready":
        return f"no data from {name}, and only it lists its R1 streams; ask while it runs"
    if unread := server.unread.get("healthz"):
        return f"only /healthz shows a stream that {name} does not run, and it does not tell ({unread.why})"
    if server.just_started:
        return f"{name} has just started, and may not have learned all that it holds"
    if listed := sum(server.replicas.values()):
        return f"{name} still lists {count(listed, 'replica')} that no leader counts"
    if used := sum(usage.used for usage in server.storage.values()):
        return f"{name} lists no stream, and still uses {size(used)} of storage"
    return ""

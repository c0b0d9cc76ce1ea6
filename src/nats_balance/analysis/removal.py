"""Whether one server can be removed for good."""

from collections.abc import Sequence
from dataclasses import dataclass

from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import groups_in, outage
from nats_balance.analysis.what_if import doubts_about, gaps_in
from nats_balance.common.text import count, listing, size
from nats_balance.model.snapshot import Asset, Server, Snapshot, Symptom


@dataclass
class RemovalVerdict:
    server: Server
    holds: list[Asset]
    """With what is on its way there, and what it is assigned and does not run."""
    destroyed: list[Asset]
    """The streams among them that no other server holds."""
    unsupported: list[Asset]
    """Those of them that it is too old to run."""
    is_down: bool
    meta_blocks: bool
    leads_meta: bool
    meta_size_after: int | None
    doubts: list[str]
    notices: list[str]

    @property
    def safe(self) -> bool | None:
        if self.holds or self.meta_blocks:
            return False
        return None if self.doubts else True


def judge_removal(snapshot: Snapshot, domains: Sequence[DomainFacts], server: Server) -> RemovalVerdict:
    domain = next(domain for domain in domains if domain.name == server.domain)
    name = server.name
    cohorts = (
        cohort
        for cohort in domain.cohorts
        if name in cohort.members or (cohort.sample.move and name in cohort.sample.move.arriving)
    )
    # A list that is nearly in order, because sorting a large set would hold up the scrapes.
    holds = [group.asset for group in groups_in(cohorts)]
    symptoms = domain.record.symptoms
    holds += (s.asset for s in symptoms if s.kind in ("not_running", "stray") and s.server == name)
    hidden = {s: holders for s in symptoms if name in (holders := possible_holders(s, domain))}
    surely_here = [s for s, holders in hidden.items() if s.confirmed and holders == [name]]
    holds = sorted(dict.fromkeys([*holds, *(symptom.asset for symptom in surely_here)]))
    meta = outage(domain, {name}).meta_has_quorum
    doubts = doubts_about(domain, meta, []) + gaps_in(snapshot)
    if perhaps_here := [symptom.asset for symptom in hidden if symptom not in surely_here]:
        doubts.append(
            f"no server runs {listing(perhaps_here)}, which {name} may hold; see `nats-balance check`"
        )
    if not holds or server.state != "ready":
        doubts += filter(None, [_why_more_may_hide(snapshot, domain, server)])
    elsewhere = (own for own in domain.cohorts if own.kind == "stream" and own.members != (name,))
    shared = {group.asset for cohort in elsewhere for group in cohort.groups}
    return RemovalVerdict(
        server=server,
        holds=holds,
        destroyed=[asset for asset in holds if not asset.consumer and asset not in shared],
        unsupported=[symptom.asset for symptom in surely_here if symptom.kind == "unsupported"],
        is_down=server.state != "ready" and not domain.may_be_well(name),
        meta_blocks=meta is False,
        leads_meta=bool(domain.meta and domain.meta.leader == name),
        meta_size_after=domain.meta.size - 1 if domain.meta else None,
        doubts=doubts,
        notices=list(snapshot.notices),
    )


def possible_holders(symptom: Symptom, domain: DomainFacts) -> list[str]:
    """Return the members that could hold what only its owner lists, who does not say where it is."""
    if symptom.kind == "unlisted":
        return domain.not_ready
    if symptom.kind != "unsupported":
        return []
    return _older_members(domain) or list(domain.members)


def _older_members(domain: DomainFacts) -> list[str]:
    levels = {name: server.api_level for name, server in domain.members.items() if server.state == "ready"}
    return [name for name, level in levels.items() if level < max(levels.values())]


def _why_more_may_hide(snapshot: Snapshot, domain: DomainFacts, server: Server) -> str:
    name = server.name
    unlisted = sorted(set(snapshot.accounts) - set(domain.record.listed_accounts))
    ask_owners = f"give --account for {listing(unlisted)}"
    if server.state != "ready":
        if not unlisted and domain.record.listed_accounts:
            return f"no data from {name}; ask while it runs" if domain.may_be_well(name) else ""
        return f"no data from {name}, and only it lists its R1 streams; ask while it runs, or {ask_owners}"
    unread = server.unread.get("healthz")
    is_all_running = not any(symptom.kind == "unlisted" for symptom in domain.record.symptoms)
    if unread and (unlisted or not is_all_running):
        return f"only /healthz shows a stream that {name} does not run, and it was not read ({unread.why})"
    if unlisted and name in _older_members(domain):
        return (
            f"{name} is older than another member, and hides any stream that it is too old to run; "
            f"upgrade it, or {ask_owners}"
        )
    if server.just_started:
        return f"{name} has just started, and may not have learned all that it holds"
    if listed := sum(server.replicas.values()):
        return f"{name} still lists {count(listed, 'replica')} that no leader counts"
    if used := sum(usage.used for usage in server.storage.values()):
        return f"{name} lists no stream, and still uses {size(used)} of storage"
    return ""
